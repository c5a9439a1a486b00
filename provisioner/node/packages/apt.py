"""Run the node's own apt as if the planned files were in place.

They are laid over the node's in a folder, so that /etc/apt and /var/lib/apt stay as they are.
"""

import contextlib
import os
import re
import shutil
from typing import Dict, List, Match, Sequence, Tuple

from provisioner.node.packages import apt_lists, downloads, lists, origins, sandbox, snapshots
from provisioner.node.packages.managers import APT_NO_HOOKS
from provisioner.node.packages.sandbox import SOLVE_DEADLINE, UPDATE_DEADLINE
from provisioner.node.system import Json, listing, matches, read, run

APT_CONF = """
Dir::Etc::SourceList "{root}/etc/apt/sources.list";
Dir::Etc::SourceParts "{root}/etc/apt/sources.list.d";
Dir::Etc::PreferencesParts "{root}/etc/apt/preferences.d";
Dir::Etc::TrustedParts "{root}/etc/apt/trusted.gpg.d";
Dir::State::Lists "{kept}/lists";
Dir::Cache "{root}/cache";
Dir::Cache::archives "archives";
Dir::Cache::pkgcache "{index}";
Dir::Cache::srcpkgcache "";
Dir::Log "{root}/log";
Acquire::Languages "none";
Acquire::Retries "1";
Acquire::http::Timeout "20";
Acquire::https::Timeout "20";
"""
# A simulation does not say how much it would download and unpack; this does, and stops there.
MEASURE = ("--print-uris", "--option=Debug::NoLocking=true")
SLOW_DOWNLOAD = ("Acquire::Retries=3", "Acquire::http::Timeout=30", "Acquire::https::Timeout=30")


class AptSandbox(sandbox.Sandbox):
    def lay_out(self) -> None:
        root, kept, keys, files = self.root, self.kept, self.keys, self.files
        self._copy_own()
        sources = matches("/etc/apt/sources.list", "/etc/apt/sources.list.d/*")
        own = {path: read(path) or "" for path in sources}
        rekeyed = {path: text for path, text in own.items() if any(key in text for key in keys)}
        for path, content in {**rekeyed, **files}.items():
            for keyring in keys:
                content = content.replace(keyring, self.key_path(keyring))
            sandbox.write(root + path, content, private=path in rekeyed)

        # First, so that a planned hook is cleared as the node's own are.
        config = "".join(text for path, text in files.items() if "/apt.conf.d/" in path)
        config += APT_CONF.format(root=root, kept=kept, index=lists.index_of(kept)) + APT_NO_HOOKS
        bundle = sandbox.trust_bundle(root, self.route.get("authorities"))
        if bundle:
            config += f'Acquire::https::CaInfo "{bundle}";\n'
        sandbox.write(root + "/apt.conf", config)
        self.options = ["-c", root + "/apt.conf"]
        # apt drops an index that is older than the entries, without checking whether it fits them.
        with contextlib.suppress(FileNotFoundError):
            os.utime(lists.index_of(kept))

    @staticmethod
    def origins() -> Json:
        return origins.of_apt()

    @classmethod
    def simulate_offline(cls, commands: Dict[str, List[str]]) -> Json:
        """After dpkg was cut short, apt still counts the packages that dpkg has removed."""
        present = snapshots.installed()

        def unless_gone(line: Match[str]) -> str:
            return line[0] if line[1] in present else ""

        results = {name: run([*argv, "--simulate"], 120) for name, argv in commands.items()}
        for each in results.values():
            each["stdout"] = re.sub(r"(?m)^(?:Remv|Purg) (\S+).*\n?", unless_gone, each["stdout"])
        return results

    def add_to(self, answer: Json, from_bundle: bool) -> None:
        if not from_bundle:
            answer["own_builds"] = apt_lists.own_builds(self.root, f"{self.kept}/lists")

    def _copy_own(self) -> None:
        root = self.root
        os.chmod(root, 0o755)  # apt downloads and checks signatures as its own user
        for folder in ("/cache/archives/partial", "/log"):
            os.makedirs(root + folder)
        for part in ("sources.list.d", "preferences.d", "trusted.gpg.d"):
            os.makedirs(f"{root}/etc/apt/{part}")
            for name in listing(f"/etc/apt/{part}"):
                os.symlink(f"/etc/apt/{part}/{name}", f"{root}/etc/apt/{part}/{name}")
        os.symlink("/etc/apt/sources.list", root + "/etc/apt/sources.list")
        if not os.path.isdir(f"{self.kept}/lists"):
            os.makedirs(f"{self.kept}/lists/partial")
            # From the node's own lists, apt fetches only what has changed since.
            for name in listing("/var/lib/apt/lists"):
                if name.endswith(("Release", ".gpg")) or "_Packages" in name:
                    shutil.copy2(f"/var/lib/apt/lists/{name}", f"{self.kept}/lists/{name}")

    def run(self, argv: Sequence[str], deadline: float, into: Sequence[str] = ()) -> Json:
        return downloads.METER.run([argv[0], *self.options, *argv[1:]], deadline, into)

    def key_path(self, keyring: str) -> str:
        """apt recognises an armoured key by the ending of its file's name."""
        return self.root + keyring + ("" if keyring.endswith(".asc") else ".asc")

    def fetch_key(self, url: str, path: str) -> Json:
        sandbox.write(path, "")  # makes its folder, and takes the place of any link
        os.unlink(path)
        helper = ["/usr/lib/apt/apt-helper", "download-file", url, path]
        return sandbox.armoured(self.run(helper, 90, [os.path.dirname(path)]), path)

    def update(self) -> Json:
        result = self.run(["apt-get", "--quiet", "update"], UPDATE_DEADLINE, [self.kept])
        return dict(result, stderr=result["stderr"].replace(self.root, ""))

    def versions(self, query: List[str]) -> Json:
        return self.run(["apt-cache", "madison", *query], SOLVE_DEADLINE)

    def simulate(self, argv: List[str]) -> Json:
        result = self.run([argv[0], "--simulate", *argv[1:]], SOLVE_DEADLINE)
        if result["status"] == 0 and "\nInst " in result["stdout"]:
            sizes = self.run([argv[0], *MEASURE, *argv[1:]], SOLVE_DEADLINE)["stdout"]
            result["stdout"] += sizes.partition("\n'")[0]
        return result

    def only_downloading(self, argv: List[str]) -> Tuple[List[str], str]:
        cache = lists.apt_folder("Dir::Cache::archives")
        options = [f"--option={each}" for each in (f"Dir::Cache::archives={cache}", *SLOW_DOWNLOAD)]
        return [*argv, *options, "--download-only"], cache

    def files_of(self, command: List[str], folder: str) -> List[Json]:
        """With an empty cache, so that apt also lists what the node has, and can pass on."""
        options = ("--option=Dir::Cache::archives=archives", "--option=Acquire::ForceHash=sha256")
        result = self.run([*command, *MEASURE, *options], SOLVE_DEADLINE)
        rows = re.findall(r"(?m)^'.*' ([^/\s]+) (\d+) ?(?:SHA256:(\w+))?", result["stdout"])
        return [
            {
                "path": f"{folder}/{name}",
                "partial": f"{folder}/partial/{name}",
                "size": int(size),
                "sha256": sha256,
            }
            for name, size, sha256 in rows
            if result["status"] == 0
        ]


SANDBOX = AptSandbox
