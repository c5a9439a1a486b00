"""Host keys, sudo and secrets."""

import contextlib
import threading
from pathlib import Path

from provisioner.runner.log import MASK
from tests.command import BIN, run

CDSW_TOKEN = "5ecre7c0ffee0042"


def test_host_keys_are_checked(site, lab):
    node, _ = site.boot("bare", "bare")
    stranger = lab.ssh_key.with_suffix(".pub").read_text()
    (site.folder / "known").write_text(f"{node.address} {stranger}")
    # The lab's own options ask for strict checks, which would hide a default that does not.
    options = '{"ansible_ssh_common_args": "-o UserKnownHostsFile=known -o BatchMode=yes"}'
    result = site.provision("-e", options)
    assert (result.status, set(result.states.values())) == (1, {"unreachable"}), result
    assert [*result.codes("gpu01"), *result.codes("gpu02")] == [
        "host-key-changed",
        "host-key-unknown",
    ]


def test_root_needs_no_sudo_even_when_only_ssh_knows_the_user(site):
    (node,) = site.boot("converged")
    node.run("rm /usr/bin/sudo /var/run/cdi/nvidia.yaml")
    variables = site.inventory / "group_vars/all.yml"
    variables.write_text(variables.read_text().replace('ansible_user: "root"\n', ""))
    assert site.provision().states == {"gpu01": "changed"}


def test_a_missing_or_wrong_sudo_password_is_explained(site):
    site.boot("cpu")
    for arguments, said in (((), "wants a password"), (("-K",), "refused the password")):
        result = site.provision("-e", "ansible_user=ops", *arguments, input="not-this-one\n")
        assert (result.status, result.codes("cpu01")) == (1, ["sudo-refused"]), result
        assert said in result.stderr


@contextlib.contextmanager
def watching(secrets, *folders):
    """Collect the files and command lines that hold a secret at any moment of a run."""
    leaks, done = set(), threading.Event()

    def look():
        paths = [*Path("/proc").glob("[0-9]*/cmdline"), *Path("/proc").glob("[0-9]*/environ")]
        for folder in (*folders, *Path("/dev/shm").glob("provision-*")):
            with contextlib.suppress(OSError):
                paths += [path for path in folder.rglob("*") if path.is_file()]
        for path in paths:
            with contextlib.suppress(OSError):
                content = path.read_bytes()
                leaks.update((path, secret) for secret in secrets if secret.encode() in content)

    def keep_looking():
        while not done.wait(0.2):
            look()

    thread = threading.Thread(target=keep_looking)
    thread.start()
    try:
        yield leaks
    finally:
        done.set()
        thread.join()
        look()


def test_no_secret_reaches_a_file_a_log_or_a_command_line(site, lab, tmp_path_factory):
    (node,) = site.boot("converged")
    vault, proxy = "vault-open-sesame", "proxy-open-sesame"
    node.run("sed -i /^NVIDIA_GPU/d /etc/cdsw/config/cdsw.conf")
    node.run("cat >/etc/docker/daemon.json", input=f'{{"labels": ["a={proxy}"]}}')
    (site.inventory / "host_vars").mkdir()
    (site.inventory / "host_vars/gpu01").write_text("ansible_user: ops\n")
    key = tmp_path_factory.mktemp("elsewhere") / "key"
    key.write_text(vault)
    encrypt = ("encrypt", "--vault-password-file", key, site.inventory / "host_vars/gpu01")
    assert run(BIN / "ansible-vault", *encrypt, cwd=site.folder).status == 0

    secrets = (vault, lab.sudo_password, proxy, CDSW_TOKEN)
    assert CDSW_TOKEN in node.run("cat /etc/cdsw/config/cdsw.conf").stdout
    home = {"ANSIBLE_HOME": str(site.folder / "ansible"), "ANSIBLE_DIFF_ALWAYS": "true"}
    with watching(secrets, site.folder) as leaks:
        typed = f"{vault}\n{lab.sudo_password}\n"
        result = site.provision("-vvvv", "-K", "--ask-vault-pass", input=typed, env=home)
    assert result.states == {"gpu01": "changed"}, result
    assert {"docker-config", "cdsw-config"} <= set(result.changes("gpu01"))
    assert leaks == set()
    assert [each for each in (*secrets, MASK) if each in result.stdout + result.stderr] == []
