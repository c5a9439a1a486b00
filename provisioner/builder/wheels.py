"""provision and all its wheels, for a controller that need not be like this machine."""

import contextlib
import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from provisioner.builder.cache import mark_used
from provisioner.builder.own_wheel import NAME, own_wheel
from provisioner.builder.wheel_download import download
from provisioner.builder.wheel_needs import (
    OLDEST_GLIBC,
    Interpreter,
    closure,
    field,
    licence,
    name_of,
    read_wheel,
    requirements,
)
from provisioner.builder.workshop import Workshop
from provisioner.bundle.blob import Blob
from provisioner.bundle.manifest import Controller, Wheel
from provisioner.catalog import load_catalog
from provisioner.errors import InputError, Problem
from provisioner.wording import listed

MOST_ROUNDS = 8
EXAMPLE = "--controller 3.12,x86_64"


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
    raise InputError(Problem(cause, fix))


def fetch_controller(
    python: str, machine: str, workshop: Workshop, libc: str | None = None
) -> tuple[Controller, dict[str, Blob]]:
    """`libc` is the controller's version of glibc. The blobs are by checksum."""
    check_controller(python, machine)
    target = Interpreter(python, machine, _glibc(libc))
    workshop.reporter.step(f"Fetching provision's wheels for {target}")
    roots = [Requirement("pip"), *requirements(metadata.distribution(NAME), target)]
    blobs = [
        Blob.of(own_wheel(workshop.folder("wheel"))),
        *fetch_wheels(roots, tested_versions(roots, target), target, workshop),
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
    roots: Sequence[Requirement], pins: Mapping[str, str], target: Interpreter, workshop: Workshop
) -> list[Blob]:
    """The same question gets the same wheels for as long as the cache is kept."""
    question = json.dumps([repr(target), sorted(map(str, roots)), sorted(pins.items())])
    folder = workshop.cache / "wheels"
    index = folder / f"{hashlib.sha256(question.encode()).hexdigest()}.json"
    with contextlib.suppress(OSError, ValueError):
        known = json.loads(index.read_text())
        blobs = [Blob.of(folder / sha256 / name) for sha256, name in known]
        if all(blob.sha256 == blob.source.parent.name for blob in blobs):
            mark_used(index, *(blob.source for blob in blobs))
            return blobs
    fetched = [Blob.of(path) for path in _resolve(roots, pins, target, workshop)]
    listing = workshop.folder("wheels") / index.name
    listing.write_text(json.dumps([[blob.sha256, blob.source.name] for blob in fetched]))
    try:
        for blob in fetched:
            _keep(blob.source, folder / blob.sha256)
        _keep(listing, folder)
    except OSError as cause:
        problem = Problem(
            f"{folder} cannot be written: {cause.strerror}.",
            "Make room for the cache, or put it elsewhere with --cache.",
        )
        raise InputError(problem) from None
    return fetched


def _resolve(
    roots: Sequence[Requirement], pins: Mapping[str, str], target: Interpreter, workshop: Workshop
) -> list[Path]:
    """pip reads markers for this Python, so it fetches too much and too little for another."""
    paths: dict[str, Path] = {}
    unmet = list(roots)
    for _ in range(MOST_ROUNDS):
        renewed = set(map(name_of, unmet))
        for path in download(unmet, pins, target, workshop):
            name = name_of(read_wheel(path))
            if name in renewed or name not in paths:
                paths[name] = path
        at_hand = {name: read_wheel(path) for name, path in paths.items()}
        names, unmet = closure(roots, at_hand, target)
        if not unmet:
            return [paths[name] for name in sorted(names)]
    problem = Problem(
        f"No set of wheels for {target} was found that has {listed(unmet)}.",
        f"Make the bundle with a provision that runs on Python {target.python}.",
    )
    raise InputError(problem)


def _keep(source: Path, folder: Path) -> None:
    """Another build may be reading the same file."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as part:
        Path(shutil.copy(source, part)).replace(folder / source.name)


def _glibc(libc: str | None) -> int:
    if not libc:
        return OLDEST_GLIBC
    match = re.fullmatch(r"2\.([1-9][0-9])(\.[0-9]+)*", libc)
    if not match:
        problem = Problem(
            f"The controller's C library, {libc!r:.40}, is not a version of glibc such as 2.28.",
            f"Use a controller that has glibc, and name it as in {EXAMPLE}.",
        )
        raise InputError(problem)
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
