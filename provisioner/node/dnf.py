"""Run the node's own dnf as if the planned files were in place.

dnf cannot be pointed at another module state or lock list. So it runs in a mount namespace of its
own, in which copies stand in for its configuration, cache, history and logs.
"""

import os
import re
import shlex
from typing import Dict, List, Sequence

from provisioner.node import download, scratch
from provisioner.node.system import Json, matches, redact, run

UPDATE_DEADLINE = 240
SOLVE_DEADLINE = 60
CONFIG = ("/etc/dnf", "/etc/yum.repos.d", "/etc/pki/rpm-gpg")
STATE = ("/var/cache/dnf", "/var/lib/dnf")
OPTIONS = (
    "--disableplugin=subscription-manager,product-id,upload-profile",  # these write elsewhere
    # A repository that does not answer is named once, and the others are still heard.
    "--setopt=*.skip_if_unavailable=1",
    "--setopt=timeout=20",
    "--setopt=retries=1",
)
ROW = "%{name}|%{evr}|%{arch}|%{repoid}"


def trust_options(root: str, route: Json) -> List[str]:
    bundle = scratch.trust_bundle(root, route.get("authorities"))
    return [f"--setopt=sslcacert={bundle}"] if bundle else []


class Sandbox:
    def __init__(
        self, root: str, files: Dict[str, str], edits: Sequence[Json], route: Json
    ) -> None:
        self.root, self.route = root, route
        self.folders: List[str] = []
        for folder in CONFIG + STATE:
            self._copy(folder)
        for lock in matches(*(f"{root}{folder}/*_lock.pid" for folder in STATE)):
            os.unlink(lock)
        for path, content in files.items():
            scratch.write(root + path, content)
        self.edits = edits
        self.added: Dict[str, str] = {}
        self._edit()
        self.options = [*trust_options(root, route), *OPTIONS, f"--setopt=logdir={root}/log"]

    def _copy(self, folder: str) -> None:
        if os.path.isdir(folder):
            os.makedirs(os.path.dirname(self.root + folder), exist_ok=True)
            run(["cp", "-a", "--reflink=auto", folder, self.root + folder], SOLVE_DEADLINE)
            self.folders.append(folder)

    def _edit(self) -> None:
        for edit in self.edits:
            if os.path.exists(self.root + edit["path"]):
                scratch.assign(**dict(edit, path=self.root + edit["path"]))

    def run(self, argv: Sequence[str], deadline: float) -> Json:
        mounts = (f"mount --bind {shlex.quote(self.root + each)} {each}" for each in self.folders)
        script = " && ".join([*mounts, 'exec "$@"'])
        command = [argv[0], *self.options, *argv[1:]]
        inside = ["unshare", "--mount", "sh", "-c", script, "sh", *command]
        return run(inside, deadline, {"PYTHONDONTWRITEBYTECODE": "1"})

    def rehearse(
        self, keys: Dict[str, str], query: List[str], commands: Dict[str, List[str]]
    ) -> Json:
        fetched = {path: self._fetch_key(url, self.root + path) for path, url in keys.items()}
        words = {word for argv in commands.values() for word in argv}
        self.options += [word for word in words if word.startswith("--enablerepo=")]

        simulations = {}
        if "prepare" in commands:
            simulations["prepare"] = self._unpack(commands["prepare"])
        update = self.run(["dnf", "--assumeyes", "--refresh", "makecache"], UPDATE_DEADLINE)
        for repository in re.findall(r"^Ignoring repositories: (.*)", update["stderr"], re.M):
            self.options.append("--disablerepo=" + repository.replace(" ", ""))
        for name, argv in commands.items():
            if name != "prepare":
                simulations[name] = self._simulate(argv)
        return {
            "keys": fetched,
            "update": update,
            "versions": self._versions(query),
            "simulations": simulations,
            "added": {path: redact(text) for path, text in self.added.items() if ".repo" in path},
        }

    def _fetch_key(self, url: str, path: str) -> Json:
        scratch.write(path, "")
        return scratch.armoured(download.fetch(url, path, self.route, scratch.MOST_KEY_BYTES), path)

    def _simulate(self, argv: List[str]) -> Json:
        words = [word for word in argv if word != "--assumeyes"]
        return self.run([*words, "--verbose", "--assumeno"], UPDATE_DEADLINE)

    def _versions(self, query: List[str]) -> Json:
        """Of every stream and in spite of any lock. A group is listed as a package is."""
        names = [name for name in query if not name.startswith("@")]
        options = ["--quiet", "--disable-modular-filtering", "--queryformat", ROW]
        result = {"status": 0, "stdout": "", "stderr": ""}
        if names:
            result = self.run(["dnf", "repoquery", *options, *names], SOLVE_DEADLINE)
        if len(names) < len(query):
            groups = self.run(["dnf", "group", "list", "--hidden", "-v"], SOLVE_DEADLINE)
            listed = re.findall(r"\((\S+)\)$", groups["stdout"], re.MULTILINE)
            rows = "".join(f"@{each}|0|noarch|comps\n" for each in listed if f"@{each}" in query)
            result["stdout"] = f"{result['stdout']}\n{rows}"
        return result

    def _unpack(self, argv: List[str]) -> Json:
        """For a package that adds a repository: download it, and take its files into the copies."""
        folder, package = self.root + "/prepare", argv[-1]
        if "://" in package:  # which dnf would not put in the folder
            result = download.fetch(package, folder + "/release.rpm", self.route)
        else:
            # A check of its signature would import a key into the node's own rpm database.
            options = ["--downloadonly", "--nogpgcheck", f"--destdir={folder}"]
            result = self.run([*argv, *options], UPDATE_DEADLINE)
        script = 'for each in "$0"/*.rpm; do rpm2cpio "$each"; done >"$0/archive"'
        if result["status"] == 0 and os.path.isdir(folder):
            run(["sh", "-c", script, folder])
            with open(folder + "/archive", "rb") as file:
                for path, content in _cpio_members(file.read()).items():
                    if os.path.dirname(path) in CONFIG and not os.path.exists(self.root + path):
                        self.added[path] = content.decode("utf-8", "replace")
                        scratch.write(self.root + path, self.added[path])
            self._edit()
        return result


def _cpio_members(data: bytes) -> Dict[str, bytes]:
    """The regular files of 'new ASCII' archives that follow one another. cpio may be missing."""
    members, start = {}, data.find(b"070701")
    while start >= 0:
        mode, size, length = (int(data[start + at :][:8], 16) for at in (14, 54, 94))
        body = start + (110 + length + 3) // 4 * 4
        name = data[start + 110 : start + 109 + length].decode("utf-8", "replace")
        if mode & 0o170000 == 0o100000:
            members[os.path.normpath("/" + name)] = data[body : body + size]
        start = data.find(b"070701", body + size)
    return members
