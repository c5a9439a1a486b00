"""Rehearse a package transaction with the node's own apt, in a folder that is then deleted.

The planned repositories and pins are laid over the node's, so that apt answers as it would after
the change, while /etc/apt and /var/lib/apt stay as they are.
"""

import base64
import os
import shutil
import tempfile
from typing import Dict, List

from provisioner.node.system import Json, listing, run

UPDATE_DEADLINE = 240
SOLVE_DEADLINE = 60
ARMOUR = "-----{} PGP PUBLIC KEY BLOCK-----\n"

APT_CONF = """
Dir::Etc::SourceParts "{root}/etc/apt/sources.list.d";
Dir::Etc::PreferencesParts "{root}/etc/apt/preferences.d";
Dir::State::Lists "{root}/lists";
Dir::Cache "{root}/cache";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Cache::srcpkgcache "";
Dir::Log "{root}/log";
Acquire::Languages "none";
Acquire::Retries "1";
Acquire::http::Timeout "20";
Acquire::https::Timeout "20";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Install::Pre-Invoke;
#clear APT::Install::Post-Invoke-Success;
#clear AptCli::Hooks;
"""


def rehearse(
    keys: Dict[str, str], files: Dict[str, str], query: List[str], commands: Dict[str, List[str]]
) -> Json:
    """`keys` maps keyring paths to URLs, `files` paths to contents, `commands` names to argv."""
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="provision-", dir="/var/tmp") as root:
        os.chmod(root, 0o755)  # apt downloads and checks signatures as its own user
        _mirror_apt(root)
        config = ["-c", root + "/apt.conf"]
        fetched = {path: _fetch_key(url, root + path, config) for path, url in keys.items()}
        for path, content in files.items():
            for keyring in keys:
                content = content.replace(keyring, root + keyring)
            _write(root + path, content)
        update = run(["apt-get", *config, "--quiet", "update"], UPDATE_DEADLINE)
        update["stderr"] = update["stderr"].replace(root, "")
        return {
            "keys": fetched,
            "update": update,
            "versions": run(["apt-cache", *config, "madison", *query], SOLVE_DEADLINE),
            "simulations": {
                name: run([argv[0], *config, "--simulate", *argv[1:]], SOLVE_DEADLINE)
                for name, argv in commands.items()
            },
        }


def _mirror_apt(root: str) -> None:
    for folder in ("/etc/apt/keyrings", "/lists/partial", "/cache/archives/partial", "/log"):
        os.makedirs(root + folder)
    for folder in ("/etc/apt/sources.list.d", "/etc/apt/preferences.d"):
        os.makedirs(root + folder)
        for name in listing(folder):
            os.symlink(f"{folder}/{name}", f"{root}{folder}/{name}")
    # From the node's own lists, apt fetches only what has changed since.
    for name in listing("/var/lib/apt/lists"):
        if name.endswith(("Release", ".gpg")) or "_Packages" in name:
            shutil.copy2(f"/var/lib/apt/lists/{name}", f"{root}/lists/{name}")
    _write(root + "/apt.conf", APT_CONF.format(root=root))


def _write(path: str, content: str) -> None:
    if os.path.lexists(path):
        os.unlink(path)  # a link to the node's own file, which must not be written through
    with open(path, "w", encoding="utf-8") as file:
        file.write(content)


def _fetch_key(url: str, path: str, config: List[str]) -> Json:
    """Download as apt would, with its proxy, CAs and credentials. `stdout` is the armoured key."""
    result = run(["/usr/lib/apt/apt-helper", *config, "download-file", url, path], 90)
    result["stdout"] = ""
    if result["status"] == 0:
        with open(path, "rb") as file:
            data = file.read(256 * 1024)
        if data[:1] >= b"\x80":
            body = base64.encodebytes(data).decode("ascii")
            result["stdout"] = ARMOUR.format("BEGIN") + "\n" + body + ARMOUR.format("END")
        else:
            result["stdout"] = data.decode("ascii", "replace")
        _write(path, result["stdout"])
    return result
