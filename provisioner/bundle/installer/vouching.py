"""What vouches for a bundle besides a signature. provision and its installer both use this."""

import contextlib
import hashlib
import os
import platform
import re
import sys
from pathlib import Path
from typing import Optional, Tuple

MOST_REMEMBERED = 1000
DIGEST_FORM = "a digest as `bundle create` prints it: sha256: and 64 hexadecimal digits"
GET_IT_VOUCHED = (
    "Give --digest with the digest that `bundle create` printed, or --trust with the public key "
    "that signed it. Get either from whoever made the bundle, by another way than the bundle came."
)


def parse_digest(text: str) -> str:
    """The bundle's id that it names. Raises ValueError."""
    match = re.fullmatch(r"(?:sha256:)?([0-9a-f]{64})", text.strip().lower())
    if not match:
        raise ValueError(f"must be {DIGEST_FORM}")
    return match.group(1)


def _record_of(bundle_id: str) -> Path:
    """Named after the machine too, since several can share one home folder."""
    machine = platform.node()
    with contextlib.suppress(OSError):
        machine += Path("/etc/machine-id").read_text(errors="replace")
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    name = hashlib.sha256(f"{machine} {bundle_id}".encode()).hexdigest()
    return Path(state, "provision", "bundles-made", name)


def remember_made(bundle_id: str) -> None:
    """Raises OSError."""
    record = _record_of(bundle_id)
    record.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    record.parent.mkdir(mode=0o700, exist_ok=True)
    record.touch(mode=0o600)
    newest_first = sorted(record.parent.iterdir(), key=os.path.getmtime, reverse=True)
    for each in newest_first[MOST_REMEMBERED:]:
        each.unlink()


def was_made_here(bundle_id: str) -> bool:
    """By this user. A record that another user could have written counts for nothing."""
    record = _record_of(bundle_id)
    try:
        found = [record.lstat(), record.parent.lstat()]
    except OSError:
        return False
    return all(each.st_uid == os.geteuid() and not each.st_mode & 0o022 for each in found)


def unknown_maker(name: str, signer: Optional[str]) -> str:
    if signer is None:
        return f"{name} is not signed, so nothing shows who made it."
    return f"{name} is signed by {signer}, and no --trust says whose key that is."


def unvouched(name: str, signer: Optional[str]) -> Tuple[str, str]:
    """The cause of the refusal, and its fix."""
    cause = f"Nothing vouches for {name}, whose code would run as root."
    return f"{cause} {unknown_maker(name, signer)}", GET_IT_VOUCHED


def other_digest(name: str, bundle_id: str) -> Tuple[str, str]:
    """The cause of the refusal, and its fix. The digest is cut short, so it cannot be pasted."""
    return (
        f"{name} has the digest sha256:{bundle_id[:12]}..., which --digest does not name.",
        "Give --digest once for each bundle. If that was done, this is not the bundle that was "
        "made: do not use it.",
    )


def operator_vouches(name: str, bundle_id: str, signer: Optional[str]) -> bool:
    """Ask the operator, if standard input is a terminal. An answer from a pipe does not count."""
    if not os.isatty(0):
        return False
    question = (
        f"{unknown_maker(name, signer)}\nIts code would run as root. Its digest is\n"
        f"  sha256:{bundle_id}\nIs that the digest that its maker gave you? [y/N]: "
    )
    try:
        with open("/dev/tty", "w", errors="replace") as terminal:
            terminal.write(question)  # standard error may lead to a file
    except OSError:
        print(question, end="", file=sys.stderr, flush=True)
    try:
        return sys.stdin.readline().strip().lower() in ("y", "yes")
    except (OSError, ValueError):
        return False
