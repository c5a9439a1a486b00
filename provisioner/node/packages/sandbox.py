"""What the dry runs of all package managers share: a folder that holds the planned files."""

import base64
import os
from typing import Dict, List, Optional, Sequence, Tuple

from provisioner.node.system import Json, read, replacing, reveal

UPDATE_DEADLINE = 240
SOLVE_DEADLINE = 60
DOWNLOAD_DEADLINE = 3600
ARMOUR = "-----{} PGP PUBLIC KEY BLOCK-----\n"
MOST_KEY_BYTES = 256 * 1024
BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")


def write(path: str, content: str, private: bool = False) -> None:
    """Replaces a link, which may lead to the node's own file, and never writes through it."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    text = reveal(content)
    with replacing(path, 0o600 if private or text != content else 0o644, durable=False) as file:
        file.write(text.encode())


def trust_bundle(root: str, authorities: Optional[str]) -> Optional[str]:
    """A file with the node's certificate authorities and the planned ones, if any are planned."""
    if not authorities:
        return None
    write(root + "/authorities.pem", authorities + next(filter(None, map(read, BUNDLES)), ""))
    return root + "/authorities.pem"


def armoured(download: Json, path: str) -> Json:
    """Turn the key that was downloaded to `path` into text, there and in the result's `stdout`."""
    text = ""
    if download["status"] == 0:
        with open(path, "rb") as file:
            data = file.read(MOST_KEY_BYTES)
        if data[:1] >= b"\x80":
            body = base64.encodebytes(data).decode("ascii")
            text = ARMOUR.format("BEGIN") + "\n" + body + ARMOUR.format("END")
        else:
            text = data.decode("ascii", "replace")
        write(path, text)
    return dict(download, stdout=text)


class Sandbox:
    """The node's own package manager, run as if the planned files were in place."""

    def __init__(
        self,
        root: str,
        kept: str,
        keys: Sequence[str],
        files: Dict[str, str],
        edits: Sequence[Json],
        route: Json,
    ) -> None:
        """The configuration goes in `root` and the lists in `kept`. `keys` are keyrings' paths."""
        self.root, self.kept = root, kept
        self.keys, self.files, self.edits, self.route = keys, files, edits, route
        self.options: List[str] = []
        self.lay_out()

    def lay_out(self) -> None:
        """Put the node's configuration and the planned files in `root`, and set `options`."""
        raise NotImplementedError

    @staticmethod
    def origins() -> Json:
        """Where the node's packages come from, whose keys it trusts, and what it has."""
        raise NotImplementedError

    @classmethod
    def simulate_offline(cls, commands: Dict[str, List[str]]) -> Json:
        """For commands that name files, and use no repository."""
        raise NotImplementedError

    def run(self, argv: Sequence[str], deadline: float, into: Sequence[str] = ()) -> Json:
        """`into` are the folders that it downloads into, which are watched for a stall."""
        raise NotImplementedError

    def key_path(self, keyring: str) -> str:
        raise NotImplementedError

    def fetch_key(self, url: str, path: str) -> Json:
        raise NotImplementedError

    def prepare(self, commands: Dict[str, List[str]]) -> Dict[str, Json]:
        """Carry out those of the commands that must come before the update."""
        return {}

    def update(self) -> Json:
        raise NotImplementedError

    def rely_on(self, update: Json) -> None:
        """Use the lists of that update from now on."""

    def versions(self, query: List[str]) -> Json:
        raise NotImplementedError

    def simulate(self, argv: List[str]) -> Json:
        raise NotImplementedError

    def only_downloading(self, argv: List[str]) -> Tuple[List[str], str]:
        """What downloads this command's packages into the node's own cache, and that folder."""
        raise NotImplementedError

    def files_of(self, command: List[str], folder: str) -> List[Json]:
        """What a download into `folder` needs, for `sharing.obtain`. Else nothing is shared."""
        return []

    def add_to(self, answer: Json, from_bundle: bool) -> None:
        """Add to a dry run's answer what only this package manager finds."""
