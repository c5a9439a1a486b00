"""A container image, from its registry to the blobs of a bundle."""

import base64
import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field, StringConstraints, ValidationError

from provisioner.builder.context import BuildContext, require
from provisioner.builder.downloads import locked, mark_used
from provisioner.bundle.errors import refusal
from provisioner.bundle.manifest import Image
from provisioner.bundle.progress import Advance
from provisioner.bundle.writer import Blob
from provisioner.errors import InputError
from provisioner.node.containers.daemons import qualified, split_name
from provisioner.wording import excerpt, listed

STALL_TIMEOUT = 120
"""In seconds. skopeo itself waits for ever on a dead connection."""
POLL_SECONDS = 0.2
# The failures that are not retried, as patterns of skopeo's messages, each with its fix.
PERMANENT = {
    r"no space left|quota exceeded": "Make room for the cache, or put it elsewhere with --cache.",
    r"x509|unknown authority": (
        "Put the certificate of its authority at ~/.config/containers/certs.d/{registry}/ca.crt."
    ),
    r"HTTP response to HTTPS": (
        "If the registry is meant to have no TLS, add --repo-map {registry}=http://{registry}."
    ),
    r"manifest unknown|name unknown|not found|Code: 404|invalid reference": (
        "Check the image's name and tag."
    ),
    r"unauthorized|authentication required|denied|invalid username|forbidden": (
        "Check the image's name. If its registry needs a login, run `skopeo login {registry}`, or "
        "for the test image set provision_registry_login."
    ),
    r"toomanyrequests|too many requests": "Run `skopeo login {registry}`, or try again later.",
    r"policy|source image rejected": "See the trust policy, /etc/containers/policy.json.",
}
NO_ROUTE = (
    "Check this machine's route and https_proxy, or name another registry with --repo-map. The "
    "layers that have arrived are kept."
)
# By `uname -m`: what registries call it, and the variant that every such machine can run.
PLATFORMS = {"x86_64": ("amd64", "v1"), "aarch64": ("arm64", "v8")}
CONFIGS = (
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
)
ZSTD = b"\x28\xb5\x2f\xfd"
Shape = TypeVar("Shape", bound=BaseModel)


@dataclass(frozen=True)
class Skopeo:
    """skopeo for one repository of a registry, with its login, retries and error messages."""

    name: str
    """The image, for messages."""
    repository: str
    """With its registry."""
    plain_http: bool
    login: str | None
    pauses: Sequence[float]

    @property
    def registry(self) -> str:
        return self.repository.partition("/")[0]

    def inspect(self, version: str, *options: str) -> bytes:
        """`version` is :TAG or @DIGEST."""
        source = f"docker://{self.repository}{version}"
        return self._run(["inspect", "--raw", *options, source], lambda: 0)

    def copy(self, digest: str, layout: Path, blobs: Path, arrived: Callable[[], int]) -> None:
        """Copy the image unchanged, except blobs that are there. `arrived` counts bytes."""
        options = ["--quiet", "--preserve-digests", "--remove-signatures"]
        options += ["--dest-shared-blob-dir", str(blobs)]
        # By a relative path, since a colon in it would end it.
        ends = [f"docker://{self.repository}@{digest}", f"oci:{layout.name}"]
        self._run(["copy", *options, *ends], arrived, layout.parent)

    def _run(
        self, arguments: list[str], arrived: Callable[[], int], folder: Path | None = None
    ) -> bytes:
        if self.plain_http:
            arguments.append("--src-tls-verify=false" if folder else "--tls-verify=false")
        for pause in (0, *self.pauses):
            time.sleep(pause)
            with self._login_options() as login:
                output, stderr = watch(["skopeo", *arguments, *login], arrived, folder)
            if stderr is None:
                return output
            fix = next(
                (fix for words, fix in PERMANENT.items() if re.search(words, stderr, re.I)), ""
            )
            if fix:
                break
        cause = f"The image {self.name} cannot be fetched from {self.registry}: {stderr}"
        raise refusal(cause, (fix or NO_ROUTE).format(registry=self.registry))

    @contextlib.contextmanager
    def _login_options(self) -> Iterator[list[str]]:
        """The file has no name and is on no disk, so not even a killed build leaves it behind."""
        if self.login is None:
            yield []
            return
        auth = base64.b64encode(self.login.encode()).decode()
        with open(os.memfd_create("login"), "w") as file:
            json.dump({"auths": {self.registry: {"auth": auth}}}, file)
            file.flush()
            yield ["--authfile", f"/proc/{os.getpid()}/fd/{file.fileno()}"]


def watch(
    argv: list[str], arrived: Callable[[], int], folder: Path | None
) -> tuple[bytes, str | None]:
    """What skopeo printed, and its complaint if it failed or stalled."""
    with (
        tempfile.TemporaryDirectory() as logins,
        subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=folder,
            env=_environment(logins),
        ) as process,
    ):
        try:
            count, since = arrived(), time.monotonic()
            while time.monotonic() - since < STALL_TIMEOUT:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    output, stderr = process.communicate(timeout=POLL_SECONDS)
                    return output, _complaint(stderr) if process.returncode else None
                if (now := arrived()) != count:
                    count, since = now, time.monotonic()
            return b"", f"nothing arrived for {STALL_TIMEOUT} s"
        finally:
            process.kill()


def _environment(empty: str) -> dict[str, str]:
    """Outside a login session skopeo looks in /run/containers, and fails if only root may."""
    closed = os.path.exists("/run/containers") and not os.access("/run/containers", os.X_OK)
    return ({"XDG_RUNTIME_DIR": empty} if closed else {}) | dict(os.environ)


def _complaint(output: bytes) -> str:
    stderr = output.decode("utf-8", "replace")
    fatal = re.search(r'level=fatal msg="(.*)"', stderr)
    words = fatal[1].replace('\\"', '"').replace("\\n", " ") if fatal else stderr
    return excerpt(words) or "skopeo ended without a word"


class Platform(BaseModel):
    os: str = "unknown"
    architecture: str = "unknown"
    variant: str = ""

    def suits(self, machine: str) -> bool:
        architecture, variant = PLATFORMS[machine]
        return str(self) in (f"linux/{architecture}", f"linux/{architecture}/{variant}")

    def __str__(self) -> str:
        return f"{self.os}/{self.architecture}/{self.variant}".rstrip("/")


class Descriptor(BaseModel):
    digest: Annotated[str, StringConstraints(pattern=r"^sha256:[0-9a-f]{64}$")]
    size: int
    kind: str = Field("", alias="mediaType")
    platform: Platform = Platform()
    urls: tuple[str, ...] = ()

    @property
    def sha256(self) -> str:
        return self.digest.removeprefix("sha256:")


class Index(BaseModel):
    manifests: tuple[Descriptor, ...] | None = None


class ImageManifest(BaseModel):
    config: Descriptor
    layers: tuple[Descriptor, ...]


def fetch_image(
    name: str, machine: str, context: BuildContext, login: str | None = None
) -> tuple[Image, dict[str, Blob]]:
    """The image and its blobs by checksum. `login` is user:password. Raises InputError."""
    require("skopeo")
    context.reporter.step(f"Fetching the image {name} for {machine}")
    skopeo, version = _source(name, context, login)
    checksum, manifest = _choose(skopeo, version, machine)
    blobs = _download(skopeo, checksum, manifest, context)
    if any(_is_zstd(blobs[layer.sha256]) for layer in manifest.layers):
        checksum, manifest, blobs = _with_gzip(name, blobs[checksum], context)
    image = Image(
        name=name,
        machine=machine,
        manifest=checksum,
        config=manifest.config.sha256,
        layers=tuple(layer.sha256 for layer in manifest.layers),
    )
    return image, blobs


def _source(name: str, context: BuildContext, login: str | None) -> tuple[Skopeo, str]:
    own, version = split_name(qualified(name))
    whole = context.repo_map.image(own + version)
    # A map can name the repository, which a tag then follows with no slash between.
    by = own + version if whole != own + version else own
    repository, mapped_version = split_name(context.repo_map.image(by))
    same_registry = repository.partition("/")[0] == own.partition("/")[0]
    skopeo = Skopeo(
        name=name,
        repository=repository,
        plain_http=(context.repo_map.url(by) or "").startswith("http://"),
        login=login if same_registry else None,  # a site's password is not for another's server
        pauses=context.downloads.pauses,
    )
    return skopeo, mapped_version or version


def _choose(skopeo: Skopeo, version: str, machine: str) -> tuple[str, ImageManifest]:
    """The manifest for the machine, and its checksum."""
    name, text = skopeo.name, skopeo.inspect(version)
    choices = _parsed(Index, text, name).manifests
    if choices is not None:
        # Of several, the first is the one for old engines.
        chosen = next((each for each in choices if each.platform.suits(machine)), None)
        if chosen is None:
            raise _wrong_platform(name, machine, [each.platform for each in choices])
        text = skopeo.inspect(f"@{chosen.digest}")
    checksum = hashlib.sha256(text).hexdigest()
    manifest = _parsed(ImageManifest, text, name)
    if manifest.config.kind not in CONFIGS or any(layer.urls for layer in manifest.layers):
        raise _unusable(name)
    if choices is None:
        platform = _parsed(Platform, skopeo.inspect(f"@sha256:{checksum}", "--config"), name)
        if not platform.model_copy(update={"variant": ""}).suits(machine):
            raise _wrong_platform(name, machine, [platform])
    return checksum, manifest


def _download(
    skopeo: Skopeo, checksum: str, manifest: ImageManifest, context: BuildContext
) -> dict[str, Blob]:
    sizes = {each.sha256: each.size for each in (manifest.config, *manifest.layers)}
    with (
        _own_cache(context) as cache,
        context.reporter.transfer(skopeo.name, sum(sizes.values())) as advance,
    ):
        paths = {sha256: cache / "blobs/sha256" / sha256 for sha256 in (checksum, *sizes)}
        blobs = dict(_intact(paths))
        meter = _Meter([paths[sha256] for sha256 in sizes], cache / "arriving", advance)
        if len(blobs) < len(paths):
            skopeo.copy(f"sha256:{checksum}", cache / "arriving", cache / "blobs", meter)
        meter()
        return {sha256: blobs.get(sha256) or Blob.of(path) for sha256, path in paths.items()}


@contextlib.contextmanager
def _own_cache(context: BuildContext) -> Iterator[Path]:
    """Lock the image cache, and remove the partial layers that a killed build left."""
    cache = context.cache.absolute() / "images"
    (cache / "blobs").mkdir(parents=True, exist_ok=True)
    with locked(cache / "lock"):
        try:
            shutil.rmtree(cache / "arriving", ignore_errors=True)
            yield cache
        finally:
            shutil.rmtree(cache / "arriving", ignore_errors=True)


def _intact(paths: dict[str, Path]) -> Iterator[tuple[str, Blob]]:
    """The cached blobs that match their checksums. skopeo would trust the others, so they go."""
    for sha256, path in paths.items():
        if path.exists() and (blob := Blob.of(path)).sha256 == sha256:
            mark_used(path)
            yield sha256, blob
        else:
            path.unlink(missing_ok=True)


class _Meter:
    """skopeo shows progress only to a terminal, so its files are measured."""

    def __init__(self, whole: list[Path], layout: Path, advance: Advance) -> None:
        self.whole, self.layout, self.advance, self.count = whole, layout, advance, 0

    def __call__(self) -> int:
        count = 0
        for path in (*self.whole, *self.layout.glob("oci-put-blob*")):
            with contextlib.suppress(FileNotFoundError):
                count += path.stat().st_size
        self.advance(count - self.count)
        self.count = count
        return count


def _is_zstd(layer: Blob) -> bool:
    with open(layer.source, "rb") as file:
        return file.read(len(ZSTD)) == ZSTD


def _with_gzip(
    name: str, manifest: Blob, context: BuildContext
) -> tuple[str, ImageManifest, dict[str, Blob]]:
    """Docker before 23 cannot read zstd. The config names layers unpacked, so the id stays."""
    context.reporter.step(f"Compressing the layers of {name} with gzip")
    folder = context.folder("image")
    entry = {
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "digest": f"sha256:{manifest.sha256}",
        "size": manifest.size,
    }
    (folder / "zstd").mkdir()
    (folder / "zstd/blobs").symlink_to(manifest.source.parent.parent)
    (folder / "zstd/index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [entry]}))
    # The download has passed the trust policy already.
    command = ["skopeo", "--insecure-policy", "copy", "--quiet", "--dest-compress-format", "gzip"]
    made = folder / "gzip/blobs/sha256"
    written = _Meter([], folder / "gzip", lambda _: None)
    _, stderr = watch([*command, "oci:zstd", "oci:gzip"], written, folder)
    if stderr:
        cause = f"The layers of {name} cannot be compressed with gzip: {stderr}"
        raise refusal(cause, f"Check that {context.scratch.parent} has room for them.")
    (new,) = _parsed(Index, (folder / "gzip/index.json").read_bytes(), name).manifests or ()
    blobs = {path.name: Blob.of(path) for path in made.iterdir()}
    return new.sha256, _parsed(ImageManifest, (made / new.sha256).read_bytes(), name), blobs


def _parsed(shape: type[Shape], text: bytes, name: str) -> Shape:
    try:
        return shape.model_validate_json(text)
    except ValidationError:
        raise _unusable(name) from None


def _unusable(name: str) -> InputError:
    return refusal(
        f"{name} is not a whole container image in the OCI format or in Docker's schema 2.",
        "Check its name. If it is of Docker's schema 1, push it again with a current tool.",
    )


def _wrong_platform(name: str, machine: str, platforms: list[Platform]) -> InputError:
    known = dict.fromkeys(str(each) for each in platforms if each.os != "unknown")
    return refusal(
        f"The image {name} is for {listed(known) or 'no known platform'}, and not for {machine}.",
        f"Name an image for linux/{PLATFORMS[machine][0]} in the settings of those nodes.",
    )
