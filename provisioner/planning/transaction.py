"""The one apt transaction: what to ask of apt beforehand, and whether its answer is acceptable."""

from collections.abc import Iterator

from provisioner.outcome import Change, Finding, error
from provisioner.planning import kernel
from provisioner.planning.driver_packages import INSTALL as DRIVER_INSTALL
from provisioner.planning.driver_packages import is_driver_package
from provisioner.planning.model import Draft, Needs, Node, Offers, Question, Repository, System
from provisioner.planning.repositories import (
    HEADER,
    bare_url,
    components_file,
    has_own_entry,
    keyring_path,
    source_file,
)
from provisioner.planning.steps import Argv, File, PackagesStep
from provisioner.survey.driver import LIBRARY_PACKAGE, MODULE_PACKAGE
from provisioner.survey.packages import OWN_TRANSACTION
from provisioner.survey.rehearsal import Simulation
from provisioner.versions import upstream
from provisioner.wording import listed

APT_GET = (
    "apt-get",
    OWN_TRANSACTION,
    "--yes",
    "--quiet",
    "--no-install-recommends",
    "--option=DPkg::Lock::Timeout=600",
    "--option=DPkg::Options::=--force-confdef",
    "--option=DPkg::Options::=--force-confold",
)
# How the codes end that say 'not offered'. A repository that did not answer explains them better.
UNAVAILABLE = "-unavailable"


def plan_transaction(
    node: Node, system: System, draft: Draft
) -> tuple[PackagesStep | None, Question | None]:
    """The step, or the question that must be answered first."""
    needs, offers = draft.needs, node.offers
    pins = node.lacking(*needs.pins)
    only_pins = PackagesStep(files=(*needs.files, *pins)) if pins or needs.files else None
    unfinished = node.facts.dpkg == "own-unfinished"
    if unfinished:
        summary = "Finish the package transaction that an earlier run began"
        draft.changes.insert(0, Change(id="packages-finish", summary=summary))
    commands = _commands(needs, unfinished)
    if not (commands or needs.query):
        return only_pins, None

    added = [each for each in needs.repositories if not has_own_entry(node, system, each)]
    components = components_file(node, needs.components)
    sources = [*map(source_file, added), *([components] if components else [])]
    question = Question(
        keys={keyring_path(each): each.key_url for each in added},
        files={file.path: file.content for file in (*sources, *needs.pins)},
        query=tuple(dict.fromkeys(needs.query)),
        commands=commands,
    )
    if commands and node.facts.dpkg == "interrupted":
        draft.findings.append(
            error(
                "package-manager-busy",
                "dpkg was interrupted on the node, in a transaction that is not provision's.",
                "Run `dpkg --configure -a` there.",
            )
        )
    if offers is None:
        return None, question

    broken = list(_check_repositories(node, needs.repositories, offers))
    if broken:
        draft.findings[:] = [f for f in draft.findings if not f.code.endswith(UNAVAILABLE)] + broken
    if broken or any(finding.code.endswith(UNAVAILABLE) for finding in draft.findings):
        draft.findings[:] = [_with_failures(finding, offers) for finding in draft.findings]
        return None, None
    if not commands:
        return only_pins, None
    if not _answers(offers, question, draft):
        return None, question

    draft.findings.extend(_check_simulations(node, offers, draft))
    new = node.lacking(*sources)
    titles = [each.title for each in added if source_file(each) in new]
    titles += [f"the distribution's {'/'.join(sorted(set(needs.components)))} section"] * (
        components in new
    )
    if new:
        draft.changes.insert(0, Change(id="repositories", summary=f"Add {listed(titles)}"))
    keys = [File(path=path, content=offers.answer.keys[path].text) for path in question.keys]
    # Beyond the rehearsed removals, apt must stop sooner than remove anything.
    guard = () if offers.simulation("install").removes else ("--no-remove",)
    own = node.facts.own_files
    return PackagesStep(
        files=(*needs.files, *keys, *new, *pins),
        commands=tuple((*argv, *guard) for argv in commands.values()),
        finish_dpkg=unfinished,
        earlier_pins=tuple(
            File(path=pin.path, content=own[pin.path].content if pin.path in own else HEADER)
            for pin in pins
        ),
    ), None


def _commands(needs: Needs, unfinished: bool) -> dict[str, Argv]:
    """The install comes first: an OS upgrade would move a driver to its new pin on its own."""
    commands = {}
    if needs.install or unfinished:
        commands["install"] = (
            *APT_GET,
            "install",
            "--allow-downgrades",
            *(["--fix-broken"] if unfinished else []),
            *(["--reinstall"] if needs.reinstall else []),
            *(f"{name}={version}" if version else name for name, version in needs.install.items()),
            *(f"{name}-" for name in needs.remove),
        )
    if needs.os_update:
        commands["upgrade"] = (*APT_GET, "upgrade", "--allow-downgrades")
    return commands


def _answers(offers: Offers, question: Question, draft: Draft) -> bool:
    """A rehearsal of 'the newest' also stands for the exact versions that it came to."""
    if offers.question == question:
        return True
    simulation, needs = offers.simulation("install"), draft.needs
    asked = offers.question.commands.get("install", ())
    return (
        not (simulation.failure or _strays(simulation, draft))
        and set(question.keys) <= set(offers.question.keys)
        and set(needs.remove) <= set(simulation.removes)
        and needs.reinstall == ("--reinstall" in asked)
        and all(
            simulation.installs.get(name) == version
            if version
            else name in simulation.installs or name in asked
            for name, version in needs.install.items()
        )
    )


def _check_repositories(
    node: Node, repositories: list[Repository], offers: Offers
) -> Iterator[Finding]:
    answer = offers.answer
    for repository in repositories:
        path, setting = keyring_path(repository), repository.setting
        reach = "Check the node's route and apt's proxy"
        if repository.url.startswith("https") and not node.facts.version_of("ca-certificates"):
            reach = "Install ca-certificates on the node"
        strangers = [
            fingerprint
            for fingerprint in (answer.keys[path].fingerprints if path in answer.keys else ())
            if fingerprint not in repository.fingerprints
        ]
        failures = [line for line in answer.update_failures if bare_url(repository.url) in line]
        if path in offers.question.keys and path not in answer.keys:
            yield error(
                "repo-unreachable",
                f"The node cannot get the key of {repository.title} from {repository.key_url}: "
                f"{answer.key_failures.get(path, 'no answer')}",
                f"{reach}, or point {setting}_url and {setting}_key_url at a mirror.",
            )
        elif strangers:
            yield error(
                "repo-key-mismatch",
                f"{repository.key_url} holds the key {listed(strangers)}, "
                f"not {listed(repository.fingerprints, 'or')}.",
                f"If its owner confirms that key, put it in {setting}_key_fingerprint.",
            )
        elif failures:
            yield error(
                "repo-unreachable",
                f"apt cannot use {repository.title}: {failures[0]}",
                f"{reach}, or point {setting}_url at a mirror.",
            )


def _with_failures(finding: Finding, offers: Offers) -> Finding:
    """A package may be missing only because its repository did not answer."""
    failures = offers.answer.update_failures
    if not failures or not finding.code.endswith(UNAVAILABLE):
        return finding
    return error(
        finding.code,
        f"{finding.message} apt could not read all its repositories: {failures[0]}",
        f"Get `apt-get update` to work on the node first. Failing that: {finding.fix}",
    )


def _check_simulations(node: Node, offers: Offers, draft: Draft) -> Iterator[Finding]:
    for name, simulation in offers.answer.simulations.items():
        if simulation.failure:
            failures = offers.answer.update_failures
            also = f" It also said: {failures[0]}" if failures else ""
            yield error(
                "package-conflict",
                f"apt refuses the {name}: {simulation.failure}{also}",
                "Check the node's repositories (`apt-get update`), holds (`apt-mark showhold`) "
                "and pins (`apt-cache policy`).",
            )
    yield from _check_side_effects(node, offers.simulation("install"), draft)


def _check_side_effects(node: Node, simulation: Simulation, draft: Draft) -> Iterator[Finding]:
    planned = {change.id for change in draft.changes}
    packages = node.facts.packages
    casualties = [
        name
        for name in simulation.removes
        if DRIVER_INSTALL not in planned
        or not (name in packages and is_driver_package(name, packages[name].version))
    ]
    if casualties:
        yield error(
            "package-conflict",
            f"To install what is needed, apt would remove {listed(casualties)}.",
            "If they can go, remove them yourself and run provision again.",
        )
    wanted, strays = draft.settled.get("driver_version"), _strays(simulation, draft)
    if strays:
        yield error(
            "driver-branch-drift",
            f"apt would install {listed(strays)}, but {wanted or 'no driver'} is wanted.",
            "The branch may have been folded into another: set provision_driver_version to that.",
        )
    images = [n for n in simulation.installs if kernel.IMAGE.fullmatch(n) and n not in packages]
    if images and kernel.INSTALL not in planned:
        yield error(
            "kernel-update-unasked",
            f"To install what is needed, apt would bring the kernel {listed(images)}.",
            "Set provision_kernel_version: latest to accept it.",
        )


def _strays(simulation: Simulation, draft: Draft) -> list[str]:
    """The parts of a driver that apt would install at another version than the wanted one."""
    return [
        f"{name} {version}"
        for name, version in simulation.installs.items()
        if (MODULE_PACKAGE.fullmatch(name) or LIBRARY_PACKAGE.fullmatch(name))
        and upstream(version) != draft.settled.get("driver_version")
    ]
