"""The host keys on record: looking them up as ssh does, and adding to them."""

import base64
import hashlib
import os
import shlex
import threading
from dataclasses import dataclass
from pathlib import Path

from paramiko import HostKeys

from provisioner.outcome import Finding, error, info, warning
from provisioner.remote.openssh import Route, ask
from provisioner.value import Value

_WRITING = threading.Lock()


class HostKey(Value):
    kind: str
    """Such as ssh-ed25519."""
    blob: str

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(base64.b64decode(self.blob)).digest()
        return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")

    def __str__(self) -> str:
        return f"{self.kind} {self.fingerprint}"


@dataclass(frozen=True)
class Entry:
    file: Path
    marker: str | None
    key: HostKey


@dataclass(frozen=True)
class Known:
    """What is on record for one host."""

    route: Route
    entries: tuple[Entry, ...]
    portless: tuple[Entry, ...] = ()
    """For a host on another port, ssh also accepts a key that is under its name alone."""

    @classmethod
    def of(cls, route: Route) -> "Known":
        entries = _entries(route, route.key_name)
        looks_on = route.key_name.startswith("[") and all(each.marker for each in entries)
        return cls(route, entries, _entries(route, route.host) if looks_on else ())

    @property
    def kinds(self) -> set[str]:
        return {each.key.kind for each in (*self.entries, *self.portless) if not each.marker}

    @property
    def has_other_proofs(self) -> bool:
        """Whether ssh might trust a key that is in no file."""
        options = ("knownhostscommand", "verifyhostkeydns", "nohostauthenticationforlocalhost")
        markers = {each.marker for each in (*self.entries, *self.portless)}
        return "@cert-authority" in markers or any(map(self.route.is_on, options))

    def judge(self, key: HostKey, whose: str) -> Finding | None:
        """None for a key that is on record. `whose` starts a sentence."""
        markers = {e.marker: e.file for e in (*self.entries, *self.portless) if e.key == key}
        if "@revoked" in markers:
            return error(
                "host-key-changed",
                f"{whose} host key, {key}, is marked as revoked in {markers['@revoked']}.",
                "Give the host a new key, and record that.",
            )
        if None in markers:
            return None
        if other := next((each for each in self.entries if not each.marker), None):
            removal = shlex.join(("ssh-keygen", "-f", str(other.file), "-R", self.route.key_name))
            return error(
                "host-key-changed",
                f"{whose} host key is now {key}, and not the one on record.",
                f"Find out what answers at its address. If it was reinstalled, run `{removal}`, "
                "then `provision doctor --accept-host-keys`.",
            )
        message = f"{whose} host key is not on record: {key}"
        kind = key.kind.removeprefix("ssh-").partition("-")[0]
        fix = (
            f"Compare it with the output of `ssh-keygen -lf /etc/ssh/ssh_host_{kind}_key.pub` on "
            "its console, then run `provision doctor --accept-host-keys`."
        )
        if self.route.get("stricthostkeychecking") in ("false", "no", "off", "accept-new"):
            return warning("host-key-unknown", message, fix)
        return error("host-key-unknown", message, fix)

    def record(self, key: HostKey, whose: str) -> Finding:
        """In the file that ssh would write to. The finding is an error if that cannot be done."""
        route = self.route
        file = next(iter(route.files("userknownhostsfile")), Path(os.devnull))
        hashed = route.is_on("hashknownhosts")
        name = HostKeys.hash_host(route.key_name) if hashed else route.key_name
        try:
            if file == Path(os.devnull):
                raise OSError(0, "UserKnownHostsFile names no file that is kept")
            with _WRITING:
                # Another name for the same host may have got here first.
                found = Known.of(route).judge(key, whose)
                if found and found.code == "host-key-changed":
                    return found
                if found:
                    _append(file, f"{name} {key.kind} {key.blob}\n")
        except OSError as failure:
            return error(
                "host-key-not-recorded",
                f"{whose} host key, {key}, cannot be recorded in {file}: {failure.strerror}.",
                "Make that file writable, or name another with UserKnownHostsFile.",
            )
        return info(
            "host-key-recorded",
            f"{whose} host key is now on record in {file}: {key}",
            "If you have not yet, compare it with the fingerprint on the host's console.",
        )


def _entries(route: Route, name: str) -> tuple[Entry, ...]:
    entries = []
    for file in (*route.files("userknownhostsfile"), *route.files("globalknownhostsfile")):
        found = ask("ssh-keygen", "-F", name, "-f", str(file)) if os.path.isfile(file) else None
        for words in map(str.split, found.stdout.splitlines() if found else ()):
            marker = words.pop(0) if words and words[0].startswith("@") else None
            if len(words) >= 3 and not words[0].startswith("#"):
                entries.append(Entry(file, marker, HostKey(kind=words[1], blob=words[2])))
    return tuple(entries)


def _append(path: Path, line: str) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "rb+") as file:
        size = file.seek(0, os.SEEK_END)
        is_open = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write((b"\n" if is_open else b"") + line.encode())
