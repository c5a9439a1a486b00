"""The course of `provision bundle create`."""

import contextlib
import os
import platform
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click

from provisioner.builder import request as stored
from provisioner.builder.archives import local_mirrors
from provisioner.builder.build import Additions, gather
from provisioner.builder.cache import bounded
from provisioner.builder.carried import overridden
from provisioner.builder.downloads import Downloads
from provisioner.builder.launcher import launcher
from provisioner.builder.repo_map import RepoMap
from provisioner.builder.targets import MACHINES, parse_target
from provisioner.builder.trust import given_keys
from provisioner.builder.workshop import Workshop
from provisioner.bundle.opened import Opened
from provisioner.bundle.reader import open_bundle
from provisioner.bundle.reporter import Reporter
from provisioner.bundle.writer import check_output, parse_size, write_bundle
from provisioner.cli.bundle_needs import Needs, given_settings, needs_of_inventory
from provisioner.cli.bundle_show import print_bundle
from provisioner.cli.options import Request
from provisioner.cli.reporter import terminal_reporter
from provisioner.errors import InputError, Problem
from provisioner.report.text import printable
from provisioner.starter.vouching import remember_made, was_made_here


@dataclass(frozen=True)
class Order:
    output: Path
    from_survey: Path | None
    requests: tuple[Path, ...]
    targets: tuple[str, ...]
    repo_map: tuple[str, ...]
    keys: tuple[Path, ...]
    packages: tuple[str, ...]
    images: tuple[str, ...]
    files: tuple[str, ...]
    controllers: tuple[str, ...]
    sign: Path | None
    since: Path | None
    split: str | None
    cache: Path | None
    cache_limit: str


def make(order: Order, request: Request) -> None:
    reporter = terminal_reporter()
    # The operator's own pairs come first, and so win.
    repo_map = RepoMap((*RepoMap.parse(order.repo_map).pairs, *local_mirrors().pairs))
    split = None if order.split is None else parse_size(order.split)
    cache_limit = parse_size(order.cache_limit)
    since = open_bundle(order.since, None, reporter, contents=False) if order.since else None
    check_output(order.output, order.sign, split, since)
    keys, controllers = given_keys(order.keys), tuple(map(_controller, order.controllers))
    for name in order.packages:
        if not re.fullmatch(stored.PACKAGE_NAME, name):
            raise InputError(
                Problem(f"{name!r:.60} is not a package's name.", "Correct --package.")
            )

    needs = _needs(order, request)
    this_one = _controller(f"{sys.version_info.major}.{sys.version_info.minor}")
    controllers = tuple(dict.fromkeys((*needs.controllers, *controllers))) or (this_one,)
    wanted = stored.Request(format=1, controllers=controllers, systems=needs.groups)
    more = Additions(order.packages, order.images, order.files, keys, needs.keys, needs.logins)
    with _workshop(order.cache, cache_limit, repo_map, reporter) as workshop:
        contents, blobs = gather(wanted, more, workshop)
        bundle = write_bundle(
            order.output,
            contents,
            blobs,
            launcher=launcher(),
            since=since,
            sign=order.sign,
            split=split,
            reporter=reporter,
        )
    try:
        remember_made(bundle.id)
    except OSError as failure:
        reporter.warn(f"This machine too will need the bundle's --digest: {failure}.")
    print_bundle(bundle, request.as_json)
    for line in _next_steps(bundle):
        click.echo(printable(line), err=request.as_json)


def _needs(order: Order, request: Request) -> Needs:
    options = request.options
    if not (order.requests or order.targets):
        return needs_of_inventory(request, order.from_survey)
    if options.inventory or options.limit or order.from_survey:
        cause = "--request and --target take the place of an inventory and its surveys."
        raise InputError(Problem(cause, "Give one or the other. -e gives settings to either."))
    requests = list(map(stored.read_request, order.requests))
    groups = [*(each for read in requests for each in read.systems)]
    groups += [parse_target(text) for text in order.targets]
    settings, upgrade = given_settings(options), "upgrade" in options.switches
    return Needs(
        groups=tuple(overridden(each, settings, upgrade) for each in groups),
        controllers=tuple(each for read in requests for each in read.controllers),
    )


def _controller(text: str) -> stored.ControllerWish:
    python, _, machine = (word.strip().lower() for word in text.partition(","))
    machine = machine or platform.machine()
    return stored.ControllerWish(python=python, machine=MACHINES.get(machine, machine))


@contextlib.contextmanager
def _workshop(
    cache: Path | None, limit: int, repo_map: RepoMap, reporter: Reporter
) -> Iterator[Workshop]:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    cache = (cache or Path(home, "provision")).absolute()
    try:
        downloads = Downloads(cache / "downloads", reporter)
        with bounded(cache, limit), tempfile.TemporaryDirectory(prefix="provision-") as scratch:
            yield Workshop(Path(scratch), cache, downloads, repo_map, reporter)
    except OSError as failure:
        cause = f"{failure.filename or 'The cache'}: {failure.strerror or failure}."
        fix = "Make room there, or name other folders with --cache and TMPDIR."
        raise InputError(Problem(cause, fix)) from None


def _next_steps(bundle: Opened) -> list[str]:
    name, last = (shlex.quote(Path(each).name) for each in (bundle.name, bundle.parts[-1].path))
    base = bundle.manifest.since
    earlier = f" --bundle {shlex.quote(base.name)}" if base else ""
    trust = " --trust KEYS" if bundle.signer else f" --digest sha256:{bundle.id}"
    also = ""
    if base and not bundle.signer:  # nobody has vouched for what --since names
        also = f" --digest {f'sha256:{base.id}' if was_made_here(base.id) else 'EARLIER_DIGEST'}"
    return [
        "",
        f"Digest: sha256:{bundle.id}",
        "It vouches for the bundle, so take it to the site by another way than the file.",
        "",
        "Inside the site:",
        f"  python3 {last}{earlier}{trust}{also}    # installs provision, where it is not yet",
        f"  provision -i INVENTORY --bundle {name}{earlier}{trust}{also}",
    ]
