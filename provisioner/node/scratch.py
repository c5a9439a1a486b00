"""What the rehearsals of apt and dnf share: a folder that holds the planned files."""

import base64
import os
from typing import Optional

from provisioner.node.system import Json, read, reveal

UPDATE_DEADLINE = 240
SOLVE_DEADLINE = 60
DOWNLOAD_DEADLINE = 3600
ARMOUR = "-----{} PGP PUBLIC KEY BLOCK-----\n"
MOST_KEY_BYTES = 256 * 1024
BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")


def write(path: str, content: str, private: bool = False) -> None:
    """Replaces a link, which may lead to the node's own file, and never writes through it."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    text, draft = reveal(content), path + ".provision-draft"
    mode = 0o600 if private or text != content else 0o644
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    with open(os.open(draft, flags, mode), "w", encoding="utf-8") as file:
        file.write(text)
    os.replace(draft, path)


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
