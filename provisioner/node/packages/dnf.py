"""Run the node's own dnf as if the planned files were in place.

dnf cannot be pointed at another module state or lock list. So it runs in a mount namespace of its
own, in which copies stand in for its configuration, cache, history and logs.
"""

import os
import re
import shlex
import shutil
import tempfile
from typing import Dict, List, Sequence, Tuple

from provisioner.node import files
from provisioner.node.packages import downloads, installed, lists, origins, sandbox, signatures
from provisioner.node.packages.sandbox import SOLVE_DEADLINE, UPDATE_DEADLINE
from provisioner.node.system import Json, matches, read, redact, run, which

CONFIG = ("/etc/dnf", "/etc/yum.repos.d", "/etc/pki/rpm-gpg")
CACHE = "/var/cache/dnf"
STATE = (CACHE, "/var/lib/dnf")
OPTIONS = (
    "--disableplugin=subscription-manager,product-id,upload-profile",  # these write elsewhere
    # A repository that does not answer is reported once, and the others are still used.
    "--setopt=*.skip_if_unavailable=1",
    "--setopt=timeout=20",
    "--setopt=retries=1",
)
NEVER_STALE = "--setopt=*.metadata_expire=-1"
# A check of a signature would import a key into the node's own rpm database. The install checks.
ONLY_DOWNLOAD = ("--downloadonly", "--nogpgcheck")
EPEL_KEY = "/etc/pki/rpm-gpg/provision-epel.asc"
"""Only in a sandbox: the key that the plan has accepted for EPEL's package."""
ROW = "%{name}|%{evr}|%{arch}|%{repoid}"
# As dnf words it in a simulation, so that the diff and the restore point have such a package too.
STEP = "\n---> Package %{NAME}.%{ARCH} %{EVR} will be installed\n"
# dnf has no --print-uris. This is its own command line, with the download of its API replaced.
LIST_FILES = """
import sys, dnf, dnf.cli.main
def list_files(self, packages, *more, **named):
    for each in packages:
        print("\\nfile", *each.returnIdSum(), each.downloadsize, each.localPkg())
    sys.exit(0)
dnf.Base.download_packages = list_files
dnf.cli.main.user_main(sys.argv[1:], exit_code=True)
"""
LISTED_FILE = r"(?m)^file (\S+) (\S+) (\d+) (/.+)"


def trust_options(root: str, route: Json) -> List[str]:
    bundle = sandbox.trust_bundle(root, route.get("authorities"))
    return [f"--setopt=sslcacert={bundle}"] if bundle else []


class DnfSandbox(sandbox.Sandbox):
    signed_by = ""
    """The key of a package that came from a URL, for the controller to judge."""

    def lay_out(self) -> None:
        root = self.root
        self.copies: Dict[str, str] = {}
        self.added: Dict[str, str] = {}
        for folder in CONFIG + STATE:
            self._copy(folder, (self.kept if folder == CACHE else root) + folder)
        for path, content in self.files.items():
            sandbox.write(root + path, content)
        self._edit()
        self.options = [*trust_options(root, self.route), *OPTIONS, f"--setopt=logdir={root}/log"]

    @staticmethod
    def origins() -> Json:
        return origins.of_dnf()

    @classmethod
    def simulate_offline(cls, commands: Dict[str, List[str]]) -> Json:
        with tempfile.TemporaryDirectory(prefix="provision-", dir="/var/tmp") as root:
            own = cls(root, root, (), {}, (), {})
            return {name: own.simulate(argv) for name, argv in commands.items()}

    def add_to(self, answer: Json, from_bundle: bool) -> None:
        repositories = (path for path in self.added if ".repo" in path)
        answer["added"] = {path: redact(self.added[path]) for path in repositories}
        if self.signed_by:
            answer["keys"][EPEL_KEY] = {"status": 0, "stdout": self.signed_by}

    def _copy(self, folder: str, copy: str) -> None:
        if not os.path.isdir(folder):
            return
        self.copies[folder] = copy
        if not os.path.isdir(copy):
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            run(["cp", "-a", "--reflink=auto", folder, copy], SOLVE_DEADLINE)
        for lock in matches(f"{copy}/*_lock.pid"):
            os.unlink(lock)

    def _edit(self) -> None:
        for edit in self.edits:
            if os.path.exists(self.root + edit["path"]):
                files.assign(**dict(edit, path=self.root + edit["path"]))

    def run(self, argv: Sequence[str], deadline: float, into: Sequence[str] = ()) -> Json:
        return self._inside([argv[0], *self.options, *argv[1:]], deadline, into)

    @property
    def _cache(self) -> str:
        return self.copies.get(CACHE, CACHE)

    def _inside(self, command: List[str], deadline: float, into: Sequence[str] = ()) -> Json:
        mounts = (f"mount --bind {shlex.quote(copy)} {own}" for own, copy in self.copies.items())
        script = " && ".join([*mounts, 'exec "$@"'])
        inside = ["unshare", "--mount", "sh", "-c", script, "sh", *command]
        return downloads.METER.run(inside, deadline, into, {"PYTHONDONTWRITEBYTECODE": "1"})

    def key_path(self, keyring: str) -> str:
        return self.root + keyring

    def fetch_key(self, url: str, path: str) -> Json:
        sandbox.write(path, "")
        download = downloads.fetch(url, path, self.route, sandbox.MOST_KEY_BYTES)
        return sandbox.armoured(download, path)

    def prepare(self, commands: Dict[str, List[str]]) -> Dict[str, Json]:
        """Do to the copies what these commands do before the install."""
        words = {word for argv in commands.values() for word in argv}
        self.options += [word for word in words if word.startswith("--enablerepo=")]
        ways = {"discard": self._discard, "prepare": self._unpack}
        return {name: way(commands[name]) for name, way in ways.items() if name in commands}

    def _discard(self, argv: List[str]) -> Json:
        """Have a copy of rpm's database forget these packages."""
        database = os.path.realpath(run(["rpm", "--eval", "%{_dbpath}"])["stdout"].strip())
        self._copy(database, self.root + "/rpmdb")
        return self._inside([*argv, "--justdb", "--noscripts", "--notriggers"], SOLVE_DEADLINE)

    def update(self) -> Json:
        self.options = [each for each in self.options if each != NEVER_STALE]
        argv = ["dnf", "--assumeyes", "--refresh", "makecache"]
        return self.run(argv, UPDATE_DEADLINE, [self._cache])

    def rely_on(self, update: Json) -> None:
        self.options.append(NEVER_STALE)
        for repository in re.findall(r"^Ignoring repositories: (.*)", update["stderr"], re.M):
            self.options.append("--disablerepo=" + repository.replace(" ", ""))

    def simulate(self, argv: List[str]) -> Json:
        words = [word for word in argv if word != "--assumeyes"]
        return self.run([*words, "--verbose", "--assumeno"], UPDATE_DEADLINE)

    def only_downloading(self, argv: List[str]) -> Tuple[List[str], str]:
        """The node's own cache first gets the lists."""
        if CACHE in self.copies:
            copy = f"{self.copies.pop(CACHE)}/."
            run(["cp", "-a", "--reflink=auto", "--remove-destination", copy, CACHE], 300)
        installed.drop_stale_locks()
        # Without keepcache, the first of the transactions would delete the others' packages.
        options = ["--setopt=keepcache=1", "--setopt=retries=10", "--setopt=exit_on_lock=False"]
        return [*argv, *options, *ONLY_DOWNLOAD], CACHE

    def files_of(self, command: List[str], folder: str) -> List[Json]:
        python = (read(which(command[0]) or "") or "").partition("\n")[0][len("#!") :].split()
        argv = [*python, "-c", LIST_FILES, *self.options, *command[1:]]
        rows = re.findall(LISTED_FILE, self._inside(argv, UPDATE_DEADLINE)["stdout"])
        return [
            {"path": path, "size": int(size), "sha256": digest if kind == "sha256" else ""}
            for kind, digest, size, path in rows
        ]

    def versions(self, query: List[str]) -> Json:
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
        release, package = lists.release_of(self.kept), argv[-1]
        folder, result = os.path.dirname(release), {"status": 0, "stdout": "", "stderr": ""}
        lacking = not os.path.exists(folder + "/archive")
        if lacking and "://" in package:  # which dnf would not put in the folder
            result = downloads.fetch(package, release, self.route)
        elif lacking:
            command = [*argv, *ONLY_DOWNLOAD, f"--destdir={folder}"]
            result = self.run(command, UPDATE_DEADLINE, [folder, self._cache])
        script = 'for each in "$0"/*.rpm; do rpm2cpio "$each"; done >"$0/archive"'
        if result["status"] == 0 and os.path.isdir(folder):
            run(["sh", "-c", script, folder])
            with open(folder + "/archive", "rb") as file:
                members = _cpio_members(file.read())
            if "://" in package and not self._is_signed(release, members):
                shutil.rmtree(folder)
                return {"status": 1, "stdout": "", "stderr": f"{package} lacks EPEL's signature"}
            for path, content in members.items():
                if os.path.dirname(path) in CONFIG and not os.path.exists(self.root + path):
                    self.added[path] = content.decode("utf-8", "replace")
                    sandbox.write(self.root + path, self.added[path])
            self._edit()
            query = ["rpm", "--query", "--nosignature", "--queryformat", STEP, "--package"]
            result["stdout"] += run([*query, *matches(f"{folder}/*.rpm")])["stdout"]
        return result

    def _is_signed(self, release: str, members: Dict[str, bytes]) -> bool:
        """dnf checks no package that it is given as a file."""
        own = b"".join(text for path, text in members.items() if "/RPM-GPG-KEY-EPEL" in path)
        key = read(self.key_path(EPEL_KEY)) or own.decode("ascii", "replace")
        if not key or signatures.check_rpms([release], [key], f"{self.root}/signature"):
            return False
        self.signed_by = key
        return True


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


SANDBOX = DnfSandbox
