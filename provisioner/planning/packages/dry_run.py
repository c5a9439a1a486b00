"""Findings about the package manager's dry run: failed repositories, refusals and side effects."""

import re
from collections.abc import Iterator

from provisioner.node.packages.dnf import EPEL_KEY
from provisioner.outcome import Finding, error, has_error
from provisioner.planning.bundle_index import BundleIndex
from provisioner.planning.model import (
    DRIVER_INSTALL,
    KERNEL_INSTALL,
    Draft,
    DryRun,
    Node,
    Repository,
)
from provisioner.planning.packages.driver_parts import driver_parts
from provisioner.planning.packages.from_bundle import EPEL_KEYS
from provisioner.planning.packages.kernel_packages import image_release
from provisioner.planning.packages.manager import manager_of, system_of
from provisioner.planning.packages.repositories import bare_url
from provisioner.planning.packages.site import unreachable
from provisioner.survey.dry_run import Simulation
from provisioner.survey.module import LIBRARY_PACKAGE, MODULE_PACKAGE
from provisioner.versions import upstream
from provisioner.wording import listed

# How the codes end that say 'not offered'. A repository that did not answer explains them better.
UNAVAILABLE = "-unavailable"
MALFORMED_LIST = re.compile(r"(?:source list|list file|package file) (/etc/apt/sources\.list\S*)")
NOT_PROVIDED = re.compile(
    r"not installable|nothing provides|none of the providers|Unable to (locate|find)"
)


def check_sources(
    node: Node, dry_run: DryRun, keyrings: dict[str, Repository], draft: Draft
) -> bool:
    """Returns whether every needed package is available."""
    if node.bundle:
        return _check_bundle(node.bundle, draft)
    broken = _check_lists(dry_run) or [
        finding
        for repository in dict.fromkeys((*draft.needs.repositories, *keyrings.values()))
        for finding in _check_repository(node, repository, keyrings, dry_run)
    ]
    missing = any(each.code.endswith(UNAVAILABLE) for each in draft.findings)
    broken = broken or (_check_all_failed(node, dry_run) if missing else [])
    if broken:
        explained = (UNAVAILABLE, "repo-list-invalid")
        draft.findings[:] = [f for f in draft.findings if not f.code.endswith(explained)] + broken
    if broken or missing:
        draft.findings[:] = [_with_failures(finding, dry_run) for finding in draft.findings]
    return not (broken or missing)


def _check_lists(dry_run: DryRun) -> list[Finding]:
    """apt reads no source at all while one of its lists is malformed."""
    for line in dry_run.answer.update_failures:
        if path := MALFORMED_LIST.search(line):
            what = "holds a web page" if "Type '<" in line else "is malformed"
            message = f"{path[1]} {what}, so apt reads no source at all: {line}"
            fix = f"Correct or delete {path[1]} on the node."
            return [error("repo-list-invalid", message, fix)]
    return []


def _check_all_failed(node: Node, dry_run: DryRun) -> list[Finding]:
    """If a repository has failed and no version at all is available, blame that repository."""
    failures = dry_run.answer.update_failures
    url = re.search(r"https?://[^\s']+", failures[0]) if failures else None
    if url is None or any(dry_run.answer.available.values()):
        return []
    message = f"Not all the node's repositories could be read: {failures[0]}"
    return [unreachable(node, url[0], message, "correct or remove that repository's entry")]


def _check_bundle(bundle_index: BundleIndex, draft: Draft) -> bool:
    def is_gap(finding: Finding) -> bool:
        return finding.code.endswith(UNAVAILABLE) and has_error([finding])

    whole = not any(map(is_gap, draft.findings))
    draft.findings[:] = [bundle_index.lacks(f.message) if is_gap(f) else f for f in draft.findings]
    return whole


def _check_repository(
    node: Node, repository: Repository, keyrings: dict[str, Repository], dry_run: DryRun
) -> Iterator[Finding]:
    answer, setting = dry_run.answer, repository.setting
    keyring = next((path for path, each in keyrings.items() if each == repository), "")
    fetched = answer.keys[keyring].fingerprints if keyring in answer.keys else ()
    unexpected = [fingerprint for fingerprint in fetched if not repository.is_key(fingerprint)]
    ids = manager_of(node).failure_prefixes(repository)
    failures = [
        line
        for line in answer.update_failures
        if bare_url(repository.url) in line or line.startswith(ids)
    ]
    if keyring in dry_run.request.keys and not fetched:
        yield unreachable(
            node,
            repository.key_url,
            f"The node cannot get the key of {repository.title} from {repository.key_url}: "
            f"{answer.key_failures.get(keyring, 'no answer')}",
            f"point {setting}_url and {setting}_key_url at a mirror",
        )
    elif unexpected:
        yield error(
            "repo-key-mismatch",
            f"{repository.key_url} holds the key {listed(unexpected)}, "
            f"not {listed(repository.fingerprints, 'or')}.",
            f"If its owner confirms that key, put it in {setting}_key_fingerprint.",
        )
    elif failures and re.search(r"NO_PUBKEY|Missing key|EXPKEYSIG", failures[0]):
        paths = manager_of(node).entry_paths(repository)
        yield error(
            "repo-key-rotated",
            f"The node does not trust the key that signs {repository.title}: {failures[0]}",
            f"Remove its entry from {listed(paths) or manager_of(node).name}: provision then adds "
            f"it with the key that {setting}_key_url and {setting}_key_fingerprint name.",
        )
    elif failures:
        yield unreachable(
            node,
            repository.url,
            f"The node cannot use {repository.title}: {failures[0]}",
            f"point {setting}_url at a mirror",
        )


def _with_failures(finding: Finding, dry_run: DryRun) -> Finding:
    """A package may be missing only because its repository did not answer."""
    failures = dry_run.answer.update_failures
    if not failures or not finding.code.endswith(UNAVAILABLE):
        return finding
    return error(
        finding.code,
        f"{finding.message} Not all the node's repositories could be read: {failures[0]}",
        f"Get that repository to work first. Failing that: {finding.fix}",
    )


def check_simulations(node: Node, dry_run: DryRun, draft: Draft) -> Iterator[Finding]:
    failures = dry_run.answer.update_failures
    also = f" It also said: {failures[0]}" if failures else ""
    failed = {name: s.failure for name, s in dry_run.answer.simulations.items() if s.failure}
    if "prepare" in failed:
        yield error(
            "epel-unavailable",
            f"DKMS comes from EPEL, which cannot be added: {failed['prepare']}{also}",
            "Add a repository that has dkms to the node. On RHEL, provision_epel_url can name a "
            "mirror's epel-release.",
        )
        return
    yield from _check_epel_key(node, dry_run)
    is_offline = any(each.url.startswith("file:") for each in draft.needs.repositories)
    for name, failure in failed.items():
        message = f"{manager_of(node).name} refuses the {name}: {failure}{also}"
        if node.bundle:
            yield lacks_dependency(node, node.bundle, failure + also)
        elif NOT_PROVIDED.search(failure) and is_offline:
            yield error(
                "bundle-incomplete",
                f"The packages that were carried to the node are not all that it needs. {message}",
                "Download again with every dependency, those that the downloading machine has "
                "installed included, and add them to the repository.",
            )
        else:
            yield error("package-conflict", message, manager_of(node).where_to_look)
    yield from _check_side_effects(node, dry_run, draft)


def _check_epel_key(node: Node, dry_run: DryRun) -> Iterator[Finding]:
    """The node has checked EPEL's package against this key, which came in that package."""
    key, wanted = dry_run.answer.keys.get(EPEL_KEY), EPEL_KEYS.get(system_of(node).release.version)
    if EPEL_KEY in dry_run.answer.key_failures or (key and set(key.fingerprints) != {wanted}):
        found = listed(key.fingerprints) if key else "that cannot be read"
        yield error(
            "repo-key-mismatch",
            f"The package at provision_epel_url has the key {found}, not EPEL's {wanted}.",
            "Name a copy of Fedora's own epel-release there. Or add a repository that has dkms "
            "to the node.",
        )


def lacks_dependency(node: Node, bundle_index: BundleIndex, failure: str) -> Finding:
    manager = manager_of(node)
    return bundle_index.lacks(
        f"{manager.name} cannot install what the node needs from {bundle_index.title}: {failure}",
        "`bundle create --package NAME` adds any package. A hold can also be the cause: "
        f"`{manager.list_holds}`.",
    )


def _check_side_effects(node: Node, dry_run: DryRun, draft: Draft) -> Iterator[Finding]:
    simulation, planned = dry_run.simulation("install"), {change.id for change in draft.changes}
    may_go = {*draft.needs.remove, *(driver_parts(node.facts) if DRIVER_INSTALL in planned else ())}
    leaving = (*simulation.removes, *dry_run.simulation("remove").removes)
    unwanted = [name for name in leaving if name not in may_go]
    if unwanted:
        yield error(
            "package-conflict",
            f"To install what is needed, the package manager would remove {listed(unwanted)}.",
            "If they can go, remove them yourself and run provision again.",
        )
    wanted, others = draft.settled.get("driver_version"), strays(simulation, draft)
    if others:
        yield error(
            "driver-branch-drift",
            f"The package manager would install {listed(others)}, but {wanted or 'no driver'} "
            "is wanted.",
            "The branch may have been folded into another: set provision_driver_version to that.",
        )
    images = [n for n in simulation.installs if image_release(n) and n not in node.facts.packages]
    if images and KERNEL_INSTALL not in planned:
        yield error(
            "kernel-update-unasked",
            f"To install what is needed, the package manager would bring {listed(images)}.",
            "Set provision_kernel_version: latest to accept that kernel.",
        )


def strays(simulation: Simulation, draft: Draft) -> list[str]:
    """The parts of a driver that would be installed at another version than the wanted one."""
    return [
        f"{name} {version}"
        for name, version in simulation.installs.items()
        if (MODULE_PACKAGE.fullmatch(name) or LIBRARY_PACKAGE.fullmatch(name))
        and upstream(version) != draft.settled.get("driver_version")
    ]
