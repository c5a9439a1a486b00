"""What real sites do to their nodes: proxies, private authorities, banners, mounts and locales."""

import json

import pytest

from tests.e2e import probes
from tests.e2e.walled_site import walled_site


def with_settings(site, settings, *arguments):
    (site.folder / "more.json").write_text(json.dumps(settings))
    return site.provision("-e", "@more.json", *arguments)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("os", "refresh"),
    [("debian13", "apt-get update --error-on=any"), ("rocky9", "dnf -y --refresh makecache")],
)
def test_a_node_behind_a_proxy_and_a_private_authority(site, lab, os, refresh):
    (node,) = site.boot("bare", os=os)
    with walled_site(lab, site.folder) as (mirror, way):
        settings = mirror | way | {"provision_engine": "none"}
        before = probes.files(node)
        for missing in ("provision_proxy_login", "provision_ca_certificate"):
            refused = with_settings(site, {k: v for k, v in settings.items() if k != missing})
            (finding,) = (f for f in refused.nodes["gpu01"]["findings"] if f["severity"] == "error")
            assert (finding["code"], missing in finding["fix"]) == ("repo-unreachable", True), (
                refused
            )
        assert probes.files(node) == before

        first = with_settings(site, settings, "--reboot", "-vvv")
        assert first.states == {"gpu01": "changed"}, first
        assert with_settings(site, settings, "plan").states == {"gpu01": "ok"}
        node.run(refresh)  # the operator's own commands get through too
        rotated = with_settings(site, settings | {"provision_proxy_login": "ops:new"}, "plan")
        assert rotated.changes("gpu01") == ["site-proxy"], rotated

    logs = "".join(path.read_text() for path in (site.folder / "provision").iterdir())
    assert [form for form in ("p@ss", "p%40ss") if form in logs + first.stdout + first.stderr] == []
    holders = node.run("grep -rls 'p%40ss' /etc /tmp /var/tmp /var/log /root | xargs stat -c %a")
    assert holders.stdout == "600\n"


@pytest.mark.slow
def test_a_banner_a_noexec_tmp_and_a_german_locale(site):
    (node,) = site.boot("converged")
    node.run("apt-get install -y --no-install-recommends locales")
    node.run("localedef -i de_DE -f UTF-8 de_DE.UTF-8")
    node.run("echo LC_ALL=de_DE.UTF-8 >>/etc/environment")
    assert node.run("printf %.1f 2").stdout == "2,0"
    node.run("for each in /tmp /var/tmp; do mount -t tmpfs -o noexec,mode=1777 tmp $each; done")
    node.run("""sed -i '1i echo "[ Willkommen auf gpu01, Zugriff geschützt ]"' /root/.bashrc""")

    run = site.provision("-e", "provision_toolkit_version=1.20.0", "--yes")
    assert run.states == {"gpu01": "changed"}, run
    (note,) = (f for f in run.nodes["gpu01"]["findings"] if f["code"] == "remote-shell-unfit")
    assert "a login prints" in note["message"]
    assert "/tmp is mounted noexec" in note["message"]
