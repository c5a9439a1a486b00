"""A fleet's signing key lets root on one node sign modules for all of them."""

from tests import keys
from tests.e2e.test_module import set_variables


def test_the_key_goes_with_its_setting_and_leaves_no_copy(site):
    (node,) = site.boot("converged")
    pair = keys.pair("Site modules")
    secret = pair.private().decode().splitlines()[10]

    def copies():
        return node.run("grep -rlaFf - /etc /var/lib/provision", input=secret, check=False).stdout

    set_variables(site, pair.settings)
    assert site.provision().states == {"gpu01": "changed"}
    assert copies() == "/etc/dkms/provision-signing.key\n"

    set_variables(site, {})
    result = site.provision()
    assert (result.status, result.changes("gpu01")) == (0, ["driver-signing-key"]), result
    assert copies() == ""
