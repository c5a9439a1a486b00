"""What OpenSSH makes of a login. It alone reads its config files, so they mean what they do."""

import contextlib
import itertools
import os
import pwd
import re
import shlex
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from provisioner.outcome import State, error
from provisioner.remote.target import Login
from provisioner.stages.remote_call import RemoteError
from provisioner.wording import excerpt

TIMEOUT = 60
# It answers no other question, such as whether to trust a key.
ASKPASS = '#!/bin/sh\ncase $1 in *assword*) exec cat "$PROVISION_PASSWORD_PIPE";; esac\necho no\n'


@dataclass(frozen=True)
class Route:
    login: Login
    options: Mapping[str, list[str]]
    """As `ssh -G` prints them."""

    def get(self, name: str) -> str | None:
        value = self.options.get(name, ["none"])[0]
        return None if value == "none" else value

    def is_on(self, name: str) -> bool:
        return self.get(name) not in (None, "no", "false")

    @property
    def host(self) -> str:
        return self.get("hostname") or self.login.host

    @property
    def port(self) -> int:
        return int(self.get("port") or 22)

    @property
    def user(self) -> str:
        return self.get("user") or _me()

    @property
    def key_name(self) -> str:
        """What known_hosts calls it."""
        plain = self.host if self.port == 22 else f"[{self.host}]:{self.port}"
        return self.get("hostkeyalias") or plain

    @property
    def identities(self) -> list[Path]:
        return [_path(self.expand(each)) for each in self.options["identityfile"]]

    def files(self, name: str) -> list[Path]:
        """ssh prints a list with spaces between, though a path can hold one too."""
        paths: list[str] = []
        for word in (self.get(name) or "").split():
            if paths and os.path.isabs(paths[-1]) and not word.startswith(("/", "~")):
                paths[-1] += f" {word}"
            else:
                paths.append(word)
        return list(map(_path, paths))

    def expand(self, text: str) -> str:
        tokens = {
            "%": "%",
            "d": str(_path("~")),
            "h": self.host,
            "i": str(os.getuid()),
            "k": self.get("hostkeyalias") or self.login.host,
            "l": socket.gethostname(),
            "n": self.login.host,
            "p": str(self.port),
            "r": self.user,
            "u": _me(),
        }
        return re.sub("%(.)", lambda match: tokens.get(match[1], match[0]), text)

    @property
    def jump(self) -> Login | None:
        """The last jump host. Of the arguments, ssh hands it only the config file."""
        if not (hops := self.get("proxyjump")):
            return None
        earlier, _, last = self.expand(hops).rpartition(",")
        hop = urlsplit(last if "://" in last else f"//{last}")
        host = re.sub(r"^.*@|:\d+$|[][]", "", hop.netloc)  # `hostname` would lose its capitals
        flags = {"-F": self._config_file(), "-J": earlier, "-l": hop.username, "-p": hop.port}
        arguments = (str(word) for pair in flags.items() if pair[1] for word in pair)
        return Login(host, tuple(arguments), self.login.program, self.login.timeout)

    @property
    def proxy(self) -> str | None:
        """The shell command whose input and output lead to the host's port."""
        if jump := self.jump:
            tunnel = ("-W", f"[{self.host}]:{self.port}", "--", jump.host)
            return shlex.join((jump.program, *jump.arguments, *tunnel))
        command = self.get("proxycommand")
        return command and self.expand(command)

    def _config_file(self) -> str | None:
        pairs = itertools.pairwise((*self.login.arguments, ""))
        files = [word[2:] or following for word, following in pairs if word.startswith("-F")]
        return files[-1] if files else None


def _me() -> str:
    return pwd.getpwuid(os.getuid()).pw_name


def _path(text: str) -> Path:
    """ssh takes the home folder from the user's account, and not from $HOME."""
    return Path(os.path.expanduser(re.sub("^~(?=/|$)", lambda _: f"~{_me()}", text)))


def resolve(login: Login) -> Route:
    """Without a connection."""
    options: dict[str, list[str]] = {"identityfile": []}
    done = ask(login.program, "-G", "-T", *login.arguments, "--", login.host)
    if done.returncode:
        raise unusable(f"ssh refuses its arguments or its config: {excerpt(done.stderr)}")
    for line in done.stdout.splitlines():
        name, _, value = line.partition(" ")
        options.setdefault(name, []).append(value)
    return Route(login, options)


def ask(*argv: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            argv, input="", capture_output=True, text=True, errors="replace", timeout=TIMEOUT
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as failure:
        cause = getattr(failure, "strerror", None) or "it gave no answer"
        raise unusable(f"{argv[0]} cannot be run on this machine: {cause}.") from None


def unusable(message: str) -> RemoteError:
    fix = "Install OpenSSH's client, or correct ~/.ssh/config or ansible_ssh_common_args."
    return RemoteError(State.UNREACHABLE, error("ssh-unusable", message, fix))


@contextlib.contextmanager
def environment(password_pipe: str | None, folder: str) -> Iterator[dict[str, str]]:
    """For an ssh that has no terminal. Programs must be able to run from `folder`."""
    if password_pipe is None:
        yield os.environ | {"SSH_ASKPASS_REQUIRE": "never"}
        return
    with tempfile.TemporaryDirectory(dir=folder) as private:
        program = Path(private, "askpass")
        program.write_text(ASKPASS)
        program.chmod(0o700)
        yield os.environ | {
            "SSH_ASKPASS": str(program),
            "SSH_ASKPASS_REQUIRE": "force",
            "DISPLAY": os.environ.get("DISPLAY", "-"),  # before OpenSSH 8.4
            "PROVISION_PASSWORD_PIPE": password_pipe,
        }
