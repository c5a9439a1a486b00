"""Faults in how a node's own entries trust the vendors' repositories."""

import base64
import itertools
from collections.abc import Iterator

from provisioner.outcome import error, warning
from provisioner.planning import repositories
from provisioner.planning.model import Draft, Node, Repository, System
from provisioner.planning.repositories import OWN_SOURCES, bare_url
from provisioner.planning.steps import File
from provisioner.survey.openpgp import Keyring, keyring_of, packets_in
from provisioner.survey.packages import AptSource

RETIRED_KEY = "7FA2AF80"  # NVIDIA's until April 2022
TRUSTED = "/etc/apt/trusted.gpg"


def plan_key_renewal(node: Node, system: System, draft: Draft) -> dict[str, Repository]:
    """The keyring that must gain the current key of NVIDIA's driver repository, if any."""
    repository = repositories.driver_repository(node, system)
    find = _stale_apt_keyring if system.manager == "apt" else _stale_rpm_key
    path = find(node, system, repository)
    if path is None:
        return {}
    draft.repair(
        "repo-key-rotated",
        f"The node does not trust the current key of {repository.title}.",
        "fetches that key, checks its fingerprint and adds it",
    )
    draft.change("repository-key", f"Add the current key of {repository.title} to {path}")
    return {path: repository}


def _stale_apt_keyring(node: Node, system: System, repository: Repository) -> str | None:
    entries, keyrings = repositories.apt_entries(node, system, repository), node.facts.site.keyrings
    if not entries:
        return None
    named = entries[0].signed_by
    paths = [named] if named else [path for path in keyrings if path.startswith(TRUSTED)]
    trusted = [each for path in paths if path in keyrings for each in keyrings[path].fingerprints]
    if not trusted or any(map(repository.is_key, trusted)):
        return None
    # A mirror may be signed with a key of the site's, of which the settings say nothing.
    certain = repositories.is_set(node, "driver_repo_key_fingerprint") or not repositories.is_set(
        node, "driver_repo_url"
    )
    retired = any(each.endswith(RETIRED_KEY) for each in trusted)
    return (
        (named or f"{TRUSTED}.d/provision-driver.asc") if retired or (certain and named) else None
    )


def _stale_rpm_key(node: Node, system: System, repository: Repository) -> str | None:
    path = repositories.keyring_path(repository, "dnf")
    named = [
        key for each in repositories.dnf_entries(node, system, repository) for key in each.keys
    ]
    stale = named and all(RETIRED_KEY in key.upper() for key in named)
    return path if stale and path not in node.facts.own_files else None


def key_file(node: Node, path: str, fetched: Keyring) -> File:
    """A keyring of the site's keeps its keys: another repository may rely on them."""
    present = None if "provision-" in path else node.facts.site.keyrings.get(path)
    data = packets_in((present.text if present else "") + fetched.text)
    if path.endswith(".asc"):
        return File(path=path, content=keyring_of(data).text)
    return File(path=path, content=base64.b64encode(data).decode(), base64=True)


def plan_signed_by(node: Node, needed: bool, draft: Draft) -> None:
    """`needed` says that this plan runs apt, which reads no source at all while two clash."""
    for first, second in _clashes(node.facts.sources):
        paths = [each.path for each in (first, second)]
        ours = [path for path in paths if path.startswith(OWN_SOURCES)]
        message = f"{paths[0]} and {paths[1]} list {first.url} with different keys."
        if ours:
            draft.needs.discard += ours
            draft.repair("repo-signed-by-conflict", message, "removes its own entry")
            draft.change("repository-duplicate", f"Remove {ours[0]}")
        else:
            fix = "Remove one of the two entries: until then apt does not work on the node."
            finding = (error if needed else warning)("repo-signed-by-conflict", message, fix)
            draft.findings.append(finding)


def _clashes(sources: tuple[AptSource, ...]) -> Iterator[tuple[AptSource, AptSource]]:
    """apt lets an entry name a key after one that names none, but not the other way round."""

    def release(source: AptSource) -> tuple[str, str]:
        return bare_url(source.url), source.suite.strip("./")

    for _, group in itertools.groupby(sorted(sources, key=release), key=release):
        keyed = list(itertools.dropwhile(lambda source: source.signed_by is None, group))
        other = next((each for each in keyed if each.signed_by != keyed[0].signed_by), None)
        if other:
            yield keyed[0], other
