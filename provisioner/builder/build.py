"""Gather all that a request needs, as a bundle's contents and their files."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from provisioner.builder import urls
from provisioner.builder.context import BuildContext, TargetSystem, require, resolver_of
from provisioner.builder.describe import refused
from provisioner.builder.downloads import Wanted
from provisioner.builder.images import fetch_image
from provisioner.builder.request import Group, Kind, Request, images_in, settings_from
from provisioner.builder.solve import Solution, bare_node, solve
from provisioner.builder.trust import Signed, local_keys, with_keys
from provisioner.builder.wheels import check_controller, fetch_controller
from provisioner.bundle.errors import refusal
from provisioner.bundle.manifest import ALIAS, PART, Contents, Extra, Image, Package, Repository
from provisioner.bundle.writer import Blob
from provisioner.catalog import Manager
from provisioner.errors import InputError, Problem
from provisioner.node.system import redact
from provisioner.planning.bundle_index import Platform, file_name
from provisioner.planning.model import Node
from provisioner.settings.types import IMAGE_NAME
from provisioner.survey.openpgp import Keyring


@dataclass(frozen=True)
class Additions:
    """What the builder has besides the request."""

    packages: Sequence[str] = ()
    images: Sequence[str] = ()
    files: Sequence[str] = ()
    """Paths and URLs."""
    given_keys: Mapping[str, Keyring] = field(default_factory=dict)
    """Trusted for every repository of the nodes'."""
    nodes_keys: Mapping[str, Keyring] = field(default_factory=dict)
    logins: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By image."""


def gather(
    request: Request, more: Additions, context: BuildContext
) -> tuple[Contents, dict[str, Blob]]:
    """The blobs are by checksum. Raises InputError, before any download where it can."""
    groups = [urls.mapped(each, context.repo_map) for each in request.systems]
    urls.check_known(groups, context.repo_map)
    _check(request, groups, more)
    blobs: dict[str, Blob] = {}
    files = _files((*more.files, *_platforms_files(groups, more)), context, blobs)
    images = _images(groups, more, context, blobs)

    keys = {**local_keys(), **more.nodes_keys, **more.given_keys}
    total, packages = Solution(), dict[tuple[Platform, Manager], dict[Package, Blob]]()
    for group in (with_keys(each, more.given_keys) for each in groups):
        node = _any_node(group)
        if node.system is None or all(kind.only_verified for kind in group.nodes):
            continue  # it is only verified, which takes the test image
        context.reporter.step(f"Resolving the packages for {group.title}")
        target = TargetSystem(
            group.os, group.version, group.machine, node.system, group.sources, keys, group.streams
        )
        resolver = resolver_of(node.system.manager)(target, context)
        solution = solve(group, resolver, more.packages, context)
        total.covered += solution.covered
        total.runfiles |= solution.runfiles
        if (node.platform, node.system.manager) in packages:
            context.reporter.warn(
                f"Nodes of {group.title} with different repositories share the bundle's, and each "
                "takes the newest in it. To keep some on older packages, give them a bundle of "
                "their own."
            )
        packages.setdefault((node.platform, node.system.manager), {}).update(solution.packages)
    repositories = tuple(_repository(*key, each, context, blobs) for key, each in packages.items())
    blobs |= {blob.sha256: blob for blob in total.runfiles.values()}

    controllers = []
    for spec in request.controllers:
        controller, wheels = fetch_controller(spec.python, spec.machine, context, spec.libc)
        controllers.append(controller)
        blobs |= wheels
    contents = Contents(
        targets=tuple(dict.fromkeys(total.covered)),
        repositories=repositories,
        runfiles=tuple(total.runfiles),
        images=images,
        controllers=tuple(controllers),
        files=files,
    )
    return contents, blobs


def _any_node(group: Group) -> Node:
    return bare_node(group, group.nodes[0], settings_from(group.nodes[0].settings))


def _check(request: Request, groups: Sequence[Group], more: Additions) -> None:
    """Raise one error for all that is wrong or missing."""
    problems = [
        Problem(f"{group.title}: {each.cause}", each.fix)
        for group in groups
        for kind in group.nodes
        for each in refused(group, kind)
    ]
    installing = (each for each in groups if not all(kind.only_verified for kind in each.nodes))
    managers = {node.system.manager for node in map(_any_node, installing) if node.system}
    checks = [partial(check_controller, each.python, each.machine) for each in request.controllers]
    checks += (partial(resolver_of(each).check_tools) for each in sorted(managers))
    checks += [partial(require, "skopeo")] if _image_names(groups, more) else []
    for check in checks:
        try:
            check()
        except InputError as failure:
            problems += failure.problems
    if problems:
        raise InputError(*dict.fromkeys(problems))


def _repository(
    platform: Platform,
    manager: Manager,
    found: Mapping[Package, Blob],
    context: BuildContext,
    blobs: dict[str, Blob],
) -> Repository:
    # Two groups' mirrors can have one package, signed differently.
    by_file = {package.file: (package, blob) for package, blob in found.items()}
    packages = dict(by_file[name] for name in sorted(by_file))
    index = resolver_of(manager).index(packages, context.folder("index"))
    evidence = {blob.evidence for blob in packages.values() if isinstance(blob, Signed)}
    signatures = (blob for each in evidence for blob in (*each.keys, *each.files))
    blobs |= {blob.sha256: blob for blob in (*packages.values(), *index.values(), *signatures)}
    id, version, machine = platform
    return Repository(
        os=id,
        version=version,
        machine=machine,
        manager=manager,
        index={path: blob.sha256 for path, blob in index.items()},
        packages=tuple(packages),
        keys=tuple(sorted({key.sha256 for each in evidence for key in each.keys})),
    )


def _image_names(groups: Sequence[Group], more: Additions) -> list[tuple[str, str]]:
    """Each image's name, with an architecture that it is needed for."""
    wanted = (
        (name, group.machine)
        for group in groups
        for kind in group.nodes
        for name in (*_own_images(kind), *more.images)
    )
    return list(dict.fromkeys(wanted))


def _own_images(kind: Kind) -> tuple[str, ...]:
    """A node without a GPU gets those of its settings only if a platform runs containers there."""
    return (*images_in(kind.settings), *kind.images) if kind.gpus or kind.images else ()


def _images(
    groups: Sequence[Group], more: Additions, context: BuildContext, blobs: dict[str, Blob]
) -> tuple[Image, ...]:
    images = []
    for name, machine in _image_names(groups, more):
        source = context.repo_map.image(name) if name.startswith(ALIAS) else name
        if not re.fullmatch(IMAGE_NAME, source, re.ASCII):
            fix = "Name it as `docker pull` would, such as ubuntu:24.04, and check --repo-map."
            raise refusal(f"{source!r:.80} is not an image's name.", fix)
        image, parts = fetch_image(source, machine, context, more.logins.get(name))
        images.append(image.model_copy(update={"name": name}))
        blobs |= parts
    return tuple(images)


def _platforms_files(groups: Sequence[Group], more: Additions) -> list[str]:
    """The platforms' files that --file does not give. A request has only a local file's name."""
    given = set(map(file_name, more.files))
    wanted = (each for group in groups for kind in group.nodes for each in kind.files)
    places = [each for each in dict.fromkeys(wanted) if file_name(each) not in given]
    for place in places:
        if "://" not in place and not Path(os.path.expanduser(place)).is_file():
            cause = f"A platform needs the file {place}, which is not on this machine."
            raise refusal(cause, "Give it, under that name, with --file.")
    return places


def _files(
    given: Sequence[str], context: BuildContext, blobs: dict[str, Blob]
) -> tuple[Extra, ...]:
    files: dict[str, Blob] = {}
    for each in dict.fromkeys(given):
        is_url = bool(re.match(r"https?://", each))
        if redact(each) != each:
            cause = "A URL of --file has a password in it, which other users could read."
            raise refusal(cause, "Put the login in ~/.netrc.")
        name = file_name(each)
        if name in files or not re.fullmatch(PART, name):
            fix = "Give each file a name of its own, of letters, digits, dots and dashes."
            raise refusal(f"--file {each!r:.100} cannot go by that name.", fix)
        path = Path(os.path.expanduser(each))
        if is_url:
            (files[name],) = context.downloads.fetch_all(name, [Wanted((each,))])
        elif path.is_file() and os.access(path, os.R_OK):
            files[name] = Blob.of(path)
        else:
            fix = "Name a file or a URL. Pack a folder with tar first."
            raise refusal(f"--file {each} is not a file that can be read.", fix)
    blobs |= {blob.sha256: blob for blob in files.values()}
    return tuple(Extra(name=name, sha256=blob.sha256) for name, blob in files.items())
