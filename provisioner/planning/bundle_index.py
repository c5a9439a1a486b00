"""An index of the packages, images and files in a run's bundles."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from urllib.parse import unquote, urlsplit

from provisioner.bundle.manifest import ALIAS, Contents, Covered, Extra, Image, Repository, Runfile
from provisioner.bundle.parts import Opened
from provisioner.node.containers.daemons import full_name
from provisioner.node.packages.bundled import STAGING
from provisioner.outcome import Finding, error
from provisioner.steps import Artifact
from provisioner.wording import listed

Platform = tuple[str, str, str]
"""The OS's id, its release as the catalog names it, and the machine."""


def file_name(place: str) -> str:
    """The name that a bundle gives to the file at a path or URL."""
    return PurePath(unquote(urlsplit(place).path) if "://" in place else place).name


@dataclass(frozen=True)
class BundleIndex:
    bundles: tuple[Opened, ...]
    """The newest first."""

    @property
    def title(self) -> str:
        return "the bundle" if len(self.bundles) == 1 else "the bundles"

    @cached_property
    def _contents(self) -> list[Contents]:
        return [each.manifest.contents for each in self.bundles]

    @cached_property
    def _sizes(self) -> dict[str, int]:
        manifests = (each.manifest for each in self.bundles)
        return {m.sha256: m.size for each in manifests for m in (*each.members, *each.inherited)}

    def holder(self, sha256: str) -> Opened | None:
        """The bundle with this file. None if it is in an earlier bundle that was not given."""
        return next((each for each in self.bundles if sha256 in each.places), None)

    def artifact(self, sha256: str, path: str) -> Artifact:
        """`path` is relative to the node's staging folder."""
        return Artifact(path=f"{STAGING}/{path}", sha256=sha256, size=self._sizes[sha256])

    def repositories(self, platform: Platform | None = None) -> list[Repository]:
        found = (each for contents in self._contents for each in contents.repositories)
        return [each for each in found if platform in (None, (each.os, each.version, each.machine))]

    def targets(self, platform: Platform) -> list[Covered]:
        found = (each for contents in self._contents for each in contents.targets)
        return [each for each in found if platform == (each.os, each.version, each.machine)]

    def runfiles(self, machine: str) -> list[Runfile]:
        return [each for c in self._contents for each in c.runfiles if each.machine == machine]

    def file(self, name: str) -> Extra | None:
        """An extra file, found by its name or by the path or URL that it came from."""
        files = (each for contents in self._contents for each in contents.files)
        return next((each for each in files if each.name == file_name(name)), None)

    def image(self, name: str, machine: str) -> Image | None:
        """A request hides the site's registry, so an image from one is matched by its path."""
        images = [each for c in self._contents for each in c.images if each.machine == machine]
        for each in images:
            path = full_name(each.name).partition("/")[2]
            hidden = each.name.startswith(ALIAS) and full_name(name).endswith(f"/{path}")
            if hidden or full_name(each.name) == full_name(name):
                return each.model_copy(update={"name": name})
        return None

    def lacks(self, message: str, otherwise: str = "") -> Finding:
        """The error for a node that no bundle covers. `otherwise` is a second fix, if any."""
        since = shlex.quote(PurePath(self.bundles[0].name).name)
        return error(
            "bundle-incomplete",
            message,
            "Run `provision bundle request -o more.request` with this inventory and these "
            "settings. Outside, run `provision bundle create --request more.request "
            f"--since {since} -o more.bundle`. Then add `--bundle more.bundle`."
            + (f" {otherwise}" if otherwise else ""),
        )

    def inherits(self, what: str) -> Finding:
        """The error for a node that needs something from an earlier bundle that was not given."""
        given = {each.id for each in self.bundles}
        bases = (each.manifest.since for each in self.bundles)
        names = [base.name for base in bases if base and base.id not in given]
        return error(
            "bundle-incomplete",
            f"The node needs {what}, which an update leaves to the bundle that it follows.",
            f"Add that bundle: {listed(f'--bundle {shlex.quote(name)}' for name in names)}.",
        )
