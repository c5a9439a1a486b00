"""The work of `bundle request` and `bundle create`, which only those two import."""

import contextlib
import os
import platform
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import click

from provisioner.builder import request as builder_request
from provisioner.builder.build import Additions, gather
from provisioner.builder.context import BuildContext
from provisioner.builder.describe import describe
from provisioner.builder.downloads import Downloads, bounded
from provisioner.builder.own_package import launcher
from provisioner.builder.request import (
    CARRIED,
    PACKAGE_NAME,
    ControllerWish,
    Group,
    exported_settings,
    overridden,
    read_request,
)
from provisioner.builder.targets import MACHINES, local_mirrors, parse_target
from provisioner.builder.trust import given_keys
from provisioner.builder.urls import RepoMap
from provisioner.bundle.installer.vouching import remember_made, was_made_here
from provisioner.bundle.parts import Opened
from provisioner.bundle.progress import Reporter
from provisioner.bundle.reader import open_bundle
from provisioner.bundle.writer import check_output, parse_size, write_bundle
from provisioner.cli.bundle_progress import print_bundle, terminal_reporter
from provisioner.cli.options import Request
from provisioner.cli.session import open_session
from provisioner.errors import InputError, Problem
from provisioner.report.text import printable
from provisioner.runner.options import Options
from provisioner.runner.startup import start_ansible
from provisioner.runner.workspace import workspace
from provisioner.survey.openpgp import Keyring

# The site's inventory may name the bundles that it has.
NO_BUNDLE = '{"provision_bundle": [], "provision_bundle_trust": null}'


# What `bundle request` and `bundle create` learn from an inventory.


@dataclass
class Needs:
    groups: tuple[Group, ...] = ()
    controllers: tuple[ControllerWish, ...] = ()
    keys: dict[str, Keyring] = field(default_factory=dict)
    logins: dict[str, str] = field(default_factory=dict, repr=False)
    """By image."""


def needs_of_inventory(request: Request, surveys: Path | None) -> Needs:
    options = replace(request.options, extra_vars=(*request.options.extra_vars, NO_BUNDLE))
    needs, nodes = Needs(), {}
    with open_session("bundle", replace(request, options=options, as_json=True)) as session:
        from provisioner.cli.surveys import surveyed_nodes

        for record, origins, controller in surveyed_nodes(session, surveys):
            needs.keys |= origins.keys
            nodes[record.name] = record.node(), origins.model_copy(update={"keys": {}})
            wish = ControllerWish(
                python=controller.python, machine=controller.machine, libc=controller.glibc
            )
            needs.controllers = tuple(dict.fromkeys((*needs.controllers, wish)))
            if record.settings.registry_login:
                login = session.job.inputs.variables[record.name]["provision_registry_login"]
                needs.logins[record.settings.test_image] = str(login).strip()
    needs.groups = describe(nodes)
    return needs


def given_settings(options: Options) -> dict[str, object]:
    """Those of -e, where there is no inventory."""
    if not options.extra_vars:
        return {}
    alone = replace(
        options, inventory=("--extra-vars,",), extra_vars=(*options.extra_vars, NO_BUNDLE)
    )
    with workspace() as space:
        start_ansible(space)
        from provisioner.runner.inputs import read_inputs

        (settings,) = read_inputs(alone, space).settings.values()
    if settings.os_update:
        cause = "provision_os_update needs the names of the nodes' packages, which only they know."
        raise InputError(Problem(cause, "Give that setting to `provision bundle request`."))
    return exported_settings(settings, also=tuple(settings.model_fields_set.intersection(CARRIED)))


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
        if not re.fullmatch(PACKAGE_NAME, name):
            raise InputError(
                Problem(f"{name!r:.60} is not a package's name.", "Correct --package.")
            )

    needs = _needs(order, request)
    this_one = _controller(f"{sys.version_info.major}.{sys.version_info.minor}")
    controllers = tuple(dict.fromkeys((*needs.controllers, *controllers))) or (this_one,)
    wanted = builder_request.Request(format=1, controllers=controllers, systems=needs.groups)
    more = Additions(order.packages, order.images, order.files, keys, needs.keys, needs.logins)
    with _workshop(order.cache, cache_limit, repo_map, reporter) as context:
        contents, blobs = gather(wanted, more, context)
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
    requests = list(map(read_request, order.requests))
    groups = [*(each for read in requests for each in read.systems)]
    groups += [parse_target(text) for text in order.targets]
    settings, upgrade = given_settings(options), "upgrade" in options.switches
    return Needs(
        groups=tuple(overridden(each, settings, upgrade) for each in groups),
        controllers=tuple(each for read in requests for each in read.controllers),
    )


def _controller(text: str) -> ControllerWish:
    python, _, machine = (word.strip().lower() for word in text.partition(","))
    machine = machine or platform.machine()
    return ControllerWish(python=python, machine=MACHINES.get(machine, machine))


@contextlib.contextmanager
def _workshop(
    cache: Path | None, limit: int, repo_map: RepoMap, reporter: Reporter
) -> Iterator[BuildContext]:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    cache = (cache or Path(home, "provision")).absolute()
    try:
        downloads = Downloads(cache / "downloads", reporter)
        with bounded(cache, limit), tempfile.TemporaryDirectory(prefix="provision-") as scratch:
            yield BuildContext(Path(scratch), cache, downloads, repo_map, reporter)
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
