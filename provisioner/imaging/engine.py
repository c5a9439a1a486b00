"""Build and push with this machine's Docker or Podman.

The recipe runs in a container, which is then committed. Unlike a Dockerfile, that works alike with
every builder, and leaves no password or installer's archive in a layer or in a build cache.
"""

import contextlib
import io
import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
import tarfile
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from provisioner.errors import Failure, InputError, Problem
from provisioner.imaging.recipes import FOLDER, Base, Recipe
from provisioner.node.containers.daemons import qualified, variables_of
from provisioner.node.system import redact
from provisioner.survey.system import parse_assignments
from provisioner.wording import excerpt

ENGINES = ("docker", "podman")
PROXIES = ("http_proxy", "https_proxy", "no_proxy")
PROBE = "cat /etc/os-release; echo; echo MACHINE=$(uname -m)"
# By what the engine says of a registry.
FIXES = {
    r"x509|certificate": "Put its authority in /etc/docker/certs.d/{registry}/ca.crt, or for "
    "Podman under /etc/containers/certs.d.",
    r"HTTP response to HTTPS": "It has no TLS: list {registry} as an insecure registry.",
    r"manifest unknown|not found": "Check the image's name and tag.",
    r"denied|unauthorized|authenticat|credentials|\b40[13]\b": "Run `{engine} login {registry}` as "
    "a user who may do that.",
    r"": "Check that {registry} runs, and that the engine reaches it.",
}


class Engine:
    def __init__(self, name: str | None, say: Callable[[str], None]) -> None:
        found = next(filter(shutil.which, [name] if name else ENGINES), None)
        if found is None:
            needed = name or "Docker or Podman"
            cause = f"Building an image takes {needed}, and this machine has none."
            raise InputError(Problem(cause, "Install it, or run this on a node that has one."))
        self.program, self.say = found, say
        status, said = self._run("info")
        if status:
            fix = f"Start it, or see that this user may use it: `{found} info` must work."
            raise InputError(Problem(f"{found} does not answer: {_last(said)}", fix))

    def base(self, image: str) -> Base:
        if self._run("image", "inspect", image)[0]:
            self.say(f"Pulling {image}")
            status, said = self._run("pull", image)
            if status:
                raise InputError(self._registry_problem(f"{image} cannot be pulled", image, said))
        options = ("--rm", "--network=none", "--entrypoint=sh")
        status, said = self._run("run", *options, image, "-c", PROBE)
        release = parse_assignments(said)
        if status or not re.fullmatch(r"[\w.-]+", release.get("ID", "")):
            cause = f"{image} does not run here, or names no distribution: {_last(said)}"
            raise InputError(Problem(cause, "Name a Linux image of this machine's architecture."))
        return Base(
            image,
            release["ID"],
            release.get("VERSION_ID", ""),
            release.get("ID_LIKE", ""),
            release.get("MACHINE", ""),
            variables_of(self._config("image", image)),
        )

    def build(self, base: Base, recipe: Recipe, tag: str) -> None:
        """The image gets the `tag` only if the whole build succeeds."""
        before = self._config("image", base.name)
        has_entry_point = bool(before.get("Entrypoint"))
        # An engine gives a container its client's proxy, with any password, and Docker keeps a
        # committed container's settings in the image. So only the script gets the proxy.
        with self._container(base, has_entry_point, {}) as name:
            given = variables_of(self._config("container", name)).items() - base.environment.items()
        proxies = {key: url for key, url in sorted(given) if key.lower().endswith("_proxy")}
        masks = {key: base.environment.get(key, "") for key in proxies}
        with self._container(base, has_entry_point, masks) as name:
            files = _archive(recipe, proxies | _own_proxies())
            self._must("The files cannot be copied", "cp", "-", f"{name}:/", feed=files)
            self._must("The build failed", "start", "--attach", name, shown=True)
            command = before.get("Cmd") or ([] if has_entry_point else ["sh"])
            changes = [
                f"ENTRYPOINT {json.dumps(before.get('Entrypoint') or [])}",
                f"CMD {json.dumps(command)}",
                f"USER {before.get('User') or 'root'}",
                *(f"ENV {k}={json.dumps(v)}" for k, v in recipe.environment.items()),
                *(f"LABEL {name}={json.dumps(text)}" for name, text in recipe.labels.items()),
            ]
            options = (f"--change={each}" for each in changes)
            self._must("The image cannot be saved", "commit", *options, name, tag)

    def push(self, tag: str) -> None:
        self.say(f"Pushing {tag}")
        status, said = self._run("push", tag)
        if status:
            problem = self._registry_problem(f"{tag} is built, and cannot be pushed", tag, said)
            again = shlex.join((self.program, "push", tag))
            raise Failure(Problem(problem.cause, f"{problem.fix} Then run `{again}`."))

    @contextlib.contextmanager
    def _container(
        self, base: Base, has_entry_point: bool, environment: Mapping[str, str]
    ) -> Iterator[str]:
        name = f"provision-build-{secrets.token_hex(4)}"
        # Docker would commit an entry point that is given here, were the base to have none.
        shell = ("--entrypoint=sh", base.name) if has_entry_point else (base.name, "sh")
        variables = (f"--env={key}={value}" for key, value in environment.items())
        create = ("create", f"--name={name}", "--network=host", "--user=0", *variables)
        try:
            self._must("No container can be made", *create, *shell, f"{FOLDER}/build.sh")
            yield name
        finally:
            self._run("rm", "--force", "--volumes", name)

    def _config(self, kind: str, name: str) -> dict[str, Any]:
        command = [self.program, kind, "inspect", "--format={{json .Config}}", name]
        answer = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL).stdout
        try:
            return dict(json.loads(answer))
        except (ValueError, TypeError):
            fix = f"See that `{self.program} {kind} inspect {name}` works."
            raise Failure(Problem(f"{self.program} does not describe {name}.", fix)) from None

    def _registry_problem(self, what: str, image: str, said: str) -> Problem:
        remedy = next(fix for sign, fix in FIXES.items() if re.search(sign, _last(said), re.I))
        registry = qualified(image).partition("/")[0]
        fix = remedy.format(engine=self.program, registry=registry)
        return Problem(f"{what}: {_last(said)}", fix)

    def _must(self, otherwise: str, *arguments: str, **how: Any) -> None:
        status, said = self._run(*arguments, **how)
        if status:
            fix = "No image was changed. Put right what that names, and run the command again."
            raise Failure(Problem(f"{otherwise}: {_last(said)}", fix))

    def _run(
        self, *arguments: str, feed: Callable[[IO[bytes]], None] | None = None, shown: bool = False
    ) -> tuple[int, str]:
        """The status, and the last lines of both streams."""
        lines: deque[str] = deque(maxlen=200)
        argv, pipe = [self.program, *arguments], subprocess.PIPE
        with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as process:
            assert process.stdin and process.stdout
            with contextlib.suppress(BrokenPipeError), process.stdin as stdin:
                if feed:
                    feed(stdin)
            for line in process.stdout:
                lines.append(redact(line.decode(errors="replace").rstrip()))
                if shown:
                    self.say(f"  {lines[-1]}")
        return process.returncode, "\n".join(lines)


def _own_proxies() -> dict[str, str]:
    """In small letters, the only ones that apt reads."""
    found = {name: os.environ.get(name, os.environ.get(name.upper())) for name in PROXIES}
    return {name: url for name, url in found.items() if url is not None}


def _archive(recipe: Recipe, proxies: Mapping[str, str]) -> Callable[[IO[bytes]], None]:
    exports = (f"export {shlex.quote(f'{name}={url}')}\n" for name, url in proxies.items())
    script = f"set -eu\n{''.join(exports)}cd {FOLDER}\n{recipe.script}cd /\nrm -rf {FOLDER}\n"

    def write(stream: IO[bytes]) -> None:
        with tarfile.open(fileobj=stream, mode="w|") as archive:
            for name, content in {**recipe.files, "build.sh": script.encode()}.items():
                member = tarfile.TarInfo(f"{FOLDER[1:]}/{name}")
                source = content.open("rb") if isinstance(content, Path) else io.BytesIO(content)
                with source as file:
                    member.size = file.seek(0, os.SEEK_END)
                    file.seek(0)
                    archive.addfile(member, file)

    return write


def _last(said: str) -> str:
    return excerpt("\n".join(said.strip().splitlines()[-2:])) or "it gave no reason"
