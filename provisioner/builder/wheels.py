"""provision, its installer and all its wheels, for a controller that need not be this machine."""

import base64
import contextlib
import csv
import hashlib
import importlib.util
import io
import json
import re
import shutil
import stat
import sys
import sysconfig
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from importlib.metadata import Distribution, PathDistribution
from importlib.resources import files
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from provisioner.builder.context import BuildContext, run
from provisioner.builder.downloads import mark_used
from provisioner.bundle.errors import refusal
from provisioner.bundle.manifest import Controller, Wheel
from provisioner.bundle.writer import Blob
from provisioner.catalog import load_catalog
from provisioner.errors import InputError, Problem
from provisioner.wording import excerpt, listed

NAME = "gpu-provision"
ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ("provisioner", "ansible_collections/gpu/provision")
WHEEL = b"Wheel-Version: 1.0\nGenerator: provision\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
MAIN = b"import sys\n\nfrom installer.main import main\n\nsys.exit(main(sys.argv))\n"
OLDEST_GLIBC = 28
"""The minor version that EL 8 has."""
# Before PEP 600, by glibc's minor version.
OLD_TAGS = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
BLAMED = r"(?:requested \(constraint\)|No matching distribution found for) ([\w.-]+)"
UNREACHED = r"(?:after connection broken by|Could not fetch URL) .*"
MOST_ROUNDS = 8
EXAMPLE = "--controller 3.12,x86_64"


def own_wheel(folder: Path) -> Path:
    installed = metadata.distribution(NAME)
    stem = f"{NAME.replace('-', '_')}-{installed.version}"
    files = {
        path.relative_to(ROOT).as_posix(): path.read_bytes()
        for name in FOLDERS
        for path in _sources(ROOT / name)
    }
    for name in ("METADATA", "entry_points.txt"):
        files[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{stem}.dist-info/WHEEL"] = WHEEL
    path = folder / f"{stem}-py3-none-any.whl"
    path.write_bytes(zipped(with_record(files, f"{stem}.dist-info/RECORD")))
    return path


def _sources(folder: Path) -> Iterator[Path]:
    """Through a checkout's links, and without what Python and editors leave about."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "#", "__pycache__")) or path.name.endswith((".pyc", "~")):
            continue
        yield from _sources(path) if path.is_dir() else [path]


def with_record(files: Mapping[str, bytes], name: str) -> dict[str, bytes]:
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    for path, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode()
        rows.writerow([path, f"sha256={digest.rstrip('=')}", len(content)])
    rows.writerow([name, "", ""])
    return {**files, name: record.getvalue().encode()}


def zipped(files: Mapping[str, bytes]) -> bytes:
    """Not compressed, since that would make the bytes depend on this machine's zlib."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | 0o644) << 16
            archive.writestr(entry, content)
    return buffer.getvalue()


def launcher() -> bytes:
    modules = {
        f"installer/{each.name}": each.read_bytes()
        for each in files("provisioner.bundle.installer").iterdir()
        if each.name.endswith(".py")
    }
    return zipped({"__main__.py": MAIN} | dict(sorted(modules.items())))


@dataclass(frozen=True)
class Interpreter:
    """A controller's CPython."""

    python: str
    machine: str
    glibc: int = OLDEST_GLIBC

    def __str__(self) -> str:
        return f"Python {self.python} on {self.machine}"

    @property
    def platforms(self) -> list[str]:
        """The best first. A wheel that needs a new glibc comes last, as it runs in fewer places."""
        minors = [*range(min(self.glibc, OLDEST_GLIBC), 4, -1)]
        minors += range(OLDEST_GLIBC + 1, self.glibc + 1)
        tags = (tag for minor in minors for tag in (f"manylinux_2_{minor}", OLD_TAGS.get(minor)))
        return [f"{tag}_{self.machine}" for tag in tags if tag]

    def needs(self, requirement: Requirement, extras: Iterable[str] = ()) -> bool:
        environment = {
            "implementation_name": "cpython",
            "implementation_version": f"{self.python}.0",
            "os_name": "posix",
            "platform_machine": self.machine,
            "platform_python_implementation": "CPython",
            "platform_system": "Linux",
            "python_full_version": f"{self.python}.0",
            "python_version": self.python,
            "sys_platform": "linux",
        }
        marker = requirement.marker
        return not marker or any(
            marker.evaluate(environment | {"extra": extra}) for extra in ("", *extras)
        )

    def runs(self, package: Distribution) -> bool:
        return f"{self.python}.0" in SpecifierSet(field(package, "Requires-Python"))


def field(package: Distribution, name: str) -> str:
    return str((package.metadata.get_all(name) or [""])[0]).strip()


def name_of(package: Distribution | Requirement) -> str:
    return canonicalize_name(package.name)


def read_wheel(path: Path) -> Distribution:
    folders = (each for each in zipfile.Path(path).iterdir() if each.name.endswith(".dist-info"))
    return PathDistribution(next(folders))  # type: ignore[arg-type, unused-ignore]


def licence(package: Distribution) -> str:
    """The old field is free text, at times a whole licence, so a classifier goes before it."""
    classified = [
        each.rpartition(" :: ")[2]
        for each in package.metadata.get_all("Classifier") or ()
        if each.startswith("License :: ") and not each.endswith("OSI Approved")
    ]
    text = field(package, "License").partition("\n")[0]
    if re.fullmatch(r"UNKNOWN|.{80,}", text):
        text = ""
    return field(package, "License-Expression") or ", ".join(classified) or text


def closure(
    roots: Iterable[Requirement], available: Mapping[str, Distribution], target: Interpreter
) -> tuple[set[str], list[Requirement]]:
    """The names that `roots` depend on, and the requirements that `available` does not meet."""
    asked: dict[str, set[Requirement]] = {}
    unmet = set()
    waiting = list(roots)
    while waiting:
        requirement = waiting.pop()
        name = name_of(requirement)
        if requirement in asked.setdefault(name, set()):
            continue
        asked[name].add(requirement)
        package = available.get(name)
        if package and requirement.specifier.contains(package.version, prereleases=True):
            waiting += requirements(package, target, requirement.extras)
        else:
            unmet.add(name)
    return set(asked), sorted((each for name in unmet for each in asked[name]), key=str)


def requirements(
    package: Distribution, target: Interpreter, extras: Iterable[str] = ()
) -> list[Requirement]:
    """Those that hold on the target, without their markers."""
    found = [
        each for each in map(Requirement, package.requires or ()) if target.needs(each, extras)
    ]
    for each in found:
        each.marker = None
    return found


def download(
    wanted: Sequence[Requirement],
    pins: Mapping[str, str],
    target: Interpreter,
    context: BuildContext,
) -> list[Path]:
    """Run `pip download` with the operator's configuration. A pin that fails is dropped."""
    while True:
        folder = context.folder("wheels")
        constraints = folder / "constraints.txt"
        constraints.write_text("".join(f"{name}=={version}\n" for name, version in pins.items()))
        argv = [
            *pip(),
            "download",
            "--disable-pip-version-check",
            "--no-input",
            "--no-color",
            "--progress-bar=off",
            "--only-binary=:all:",
            "--implementation=cp",
            f"--python-version={target.python}",
            f"--abi=cp{target.python.replace('.', '')}",
            *(f"--platform={each}" for each in target.platforms),
            f"--cache-dir={context.cache.absolute() / 'pip'}",
            f"--constraint={constraints}",
            f"--dest={folder}",
            *map(str, wanted),
        ]
        done = run(argv, {"PIP_REQUIRE_VIRTUALENV": "0"})
        if done.status == 0:
            return sorted(folder.glob("*.whl"))
        if not pins or re.search(UNREACHED, done.stderr):
            raise InputError(_failed(done.stderr, target))
        blamed = set(map(canonicalize_name, re.findall(BLAMED, done.stdout + done.stderr)))
        kept = {name: version for name, version in pins.items() if name not in blamed}
        pins = kept if kept != pins else {}


def pip() -> list[str]:
    """pipx and uv make environments without pip, but Python has one for making its own."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-P", "-m", "pip"]
    bundled = Path(sysconfig.get_path("stdlib"), "ensurepip/_bundled")
    for folder in filter(None, (sysconfig.get_config_var("WHEEL_PKG_DIR"), bundled)):
        for wheel in sorted(Path(folder).glob("pip-*.whl"), reverse=True):
            return [sys.executable, str(wheel / "pip")]
    raise refusal(
        f"A bundle needs pip for provision's own wheels, and {sys.executable} does not have it.",
        "Run `apt-get install python3-venv` on Debian or Ubuntu, or install pip into that Python.",
    )


def _failed(complaint: str, target: Interpreter) -> Problem:
    if unreached := re.findall(UNREACHED, complaint):
        return Problem(
            f"pip cannot reach its index for provision's own wheels: {excerpt(unreached[-1])}",
            "Check this machine's route and https_proxy, and the index in `pip config list`.",
        )
    errors = re.findall(r"^ERROR: (?!Ignored |Could not find a version)(.*)", complaint, re.M)
    reason = excerpt("\n".join(errors) or complaint.strip().rpartition("\n")[2])
    return Problem(
        f"pip cannot get provision's wheels for {target} with glibc 2.{target.glibc}: {reason}",
        "Check that the index in `pip config list` answers and has such a wheel, or name another "
        "Python with --controller.",
    )


def check_controller(python: str, machine: str) -> None:
    """Refuse, with no download, a controller that provision cannot run on."""
    own, machines = metadata.distribution(NAME), load_catalog().systems.architectures
    if not re.fullmatch(r"[1-9]\.(0|[1-9][0-9]?)", python):
        cause = f"The controller's Python, {python!r:.40}, is not a version such as 3.12."
    elif machine not in machines:
        cause = f"The controller's machine, {machine!r:.40}, is not {listed(machines, 'or')}."
    elif not Interpreter(python, machine).runs(own):
        cause = f"provision needs Python {field(own, 'Requires-Python')}, and not {python}."
    else:
        return
    fix = f"Name the Python that will run provision there, and `uname -m`, as in {EXAMPLE}."
    raise refusal(cause, fix)


def fetch_controller(
    python: str, machine: str, context: BuildContext, libc: str | None = None
) -> tuple[Controller, dict[str, Blob]]:
    """`libc` is the controller's version of glibc. The blobs are by checksum."""
    check_controller(python, machine)
    target = Interpreter(python, machine, _glibc(libc))
    context.reporter.step(f"Fetching provision's wheels for {target}")
    roots = [Requirement("pip"), *requirements(metadata.distribution(NAME), target)]
    blobs = [
        Blob.of(own_wheel(context.folder("wheel"))),
        *fetch_wheels(roots, tested_versions(roots, target), target, context),
    ]
    wheels = sorted(map(_described, blobs), key=lambda wheel: wheel.name)
    controller = Controller(python=python, machine=machine, wheels=tuple(wheels))
    return controller, {blob.sha256: blob for blob in blobs}


def tested_versions(roots: Sequence[Requirement], target: Interpreter) -> dict[str, str]:
    """The versions that are running here, of the packages that suit the target too."""
    here = {name_of(each): each for each in reversed([*metadata.distributions()]) if each.name}
    names, _ = closure(roots, here, target)
    # This pip is as old as this Python, and may not run on a newer one.
    suited = {name for name in names & set(here) if name != "pip" and target.runs(here[name])}
    # Each ansible-core supports three Pythons, and only its classifiers say which.
    supported = f"Programming Language :: Python :: {target.python}"
    if "ansible-core" in suited and supported not in (
        here["ansible-core"].metadata.get_all("Classifier") or ()
    ):
        suited.remove("ansible-core")
    return {name: here[name].version for name in sorted(suited)}


def fetch_wheels(
    roots: Sequence[Requirement],
    pins: Mapping[str, str],
    target: Interpreter,
    context: BuildContext,
) -> list[Blob]:
    """The same arguments get the same wheels for as long as the cache is kept."""
    key = json.dumps([repr(target), sorted(map(str, roots)), sorted(pins.items())])
    folder = context.cache / "wheels"
    index = folder / f"{hashlib.sha256(key.encode()).hexdigest()}.json"
    with contextlib.suppress(OSError, ValueError):
        known = json.loads(index.read_text())
        blobs = [Blob.of(folder / sha256 / name) for sha256, name in known]
        if all(blob.sha256 == blob.source.parent.name for blob in blobs):
            mark_used(index, *(blob.source for blob in blobs))
            return blobs
    fetched = [Blob.of(path) for path in _resolve(roots, pins, target, context)]
    listing = context.folder("wheels") / index.name
    listing.write_text(json.dumps([[blob.sha256, blob.source.name] for blob in fetched]))
    try:
        for blob in fetched:
            _store(blob.source, folder / blob.sha256)
        _store(listing, folder)
    except OSError as cause:
        raise refusal(
            f"{folder} cannot be written: {cause.strerror}.",
            "Make room for the cache, or put it elsewhere with --cache.",
        ) from None
    return fetched


def _resolve(
    roots: Sequence[Requirement],
    pins: Mapping[str, str],
    target: Interpreter,
    context: BuildContext,
) -> list[Path]:
    """pip reads markers for this Python, so it fetches too much and too little for another."""
    paths: dict[str, Path] = {}
    unmet = list(roots)
    for _ in range(MOST_ROUNDS):
        renewed = set(map(name_of, unmet))
        for path in download(unmet, pins, target, context):
            name = name_of(read_wheel(path))
            if name in renewed or name not in paths:
                paths[name] = path
        available = {name: read_wheel(path) for name, path in paths.items()}
        names, unmet = closure(roots, available, target)
        if not unmet:
            return [paths[name] for name in sorted(names)]
    raise refusal(
        f"No set of wheels for {target} was found that has {listed(unmet)}.",
        f"Make the bundle with a provision that runs on Python {target.python}.",
    )


def _store(source: Path, folder: Path) -> None:
    """Copy a file into the cache atomically, since another build may be reading it."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as part:
        Path(shutil.copy(source, part)).replace(folder / source.name)


def _glibc(libc: str | None) -> int:
    if not libc:
        return OLDEST_GLIBC
    match = re.fullmatch(r"2\.([1-9][0-9])(\.[0-9]+)*", libc)
    if not match:
        raise refusal(
            f"The controller's C library, {libc!r:.40}, is not a version of glibc such as 2.28.",
            f"Use a controller that has glibc, and name it as in {EXAMPLE}.",
        )
    return int(match[1])


def _described(blob: Blob) -> Wheel:
    package = read_wheel(blob.source)
    return Wheel(
        name=name_of(package),
        version=package.version,
        file=blob.source.name,
        sha256=blob.sha256,
        licence=licence(package),
    )
