"""A CDI spec that an older engine can read."""

from provisioner.outcome import error
from provisioner.planning.engine import TITLES, engine_version
from provisioner.planning.model import Draft, Node
from provisioner.planning.repositories import HEADER
from provisioner.planning.steps import File
from provisioner.planning.toolkit import toolkit_release
from provisioner.survey.facts import Facts
from provisioner.versions import numbers
from provisioner.wording import listed

VARIABLE = "NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS"
NO_GROUPS = "no-additional-gids-for-device-nodes"
SETTINGS = "/etc/nvidia-container-toolkit/nvidia-cdi-refresh.env"
# For the toolkit's unit, and by their prefix for all of ours: each may generate the spec at boot.
DROP_INS = tuple(
    File(
        path=f"/etc/systemd/system/{unit}.service.d/provision-cdi.conf",
        content=f"{HEADER}[Service]\nEnvironment={VARIABLE}={NO_GROUPS}\n",
    )
    for unit in ("nvidia-cdi-refresh", "provision-")
)


def refuses_groups(node: Node, engine: str) -> bool:
    """Whether the engine reads CDI, but not format 0.7. Docker gets CDI only once it does."""
    toolkit = node.catalog.toolkit
    if engine not in toolkit.reads_groups:
        return False
    first, version = numbers(toolkit.reads_cdi[engine]), engine_version(node, engine)
    return first <= version < numbers(toolkit.reads_groups[engine])


def newer_specs(facts: Facts) -> list[str]:
    return [spec.path for spec in facts.cdi_specs if numbers(spec.version) >= (0, 7)]


def plan_cdi_format(node: Node, engine: str, draft: Draft) -> tuple[tuple[File, ...], bool]:
    """The files to write, and whether every spec must be generated again."""
    if not refuses_groups(node, engine):
        return (), False
    facts, title = node.facts, TITLES[engine]
    unread = newer_specs(facts)
    flags = facts.engines.cdi_flags
    names_groups = toolkit_release(node, draft) >= numbers(node.catalog.toolkit.first_naming_groups)
    if unread and flags is not None and NO_GROUPS not in flags:
        draft.findings.append(
            error(
                "cdi-spec-too-new",
                f"This {title} cannot read {listed(unread)}, and the flags in {SETTINGS} would "
                "bring that format back at every boot.",
                f"Add {NO_GROUPS} to {VARIABLE} there, after a comma.",
            )
        )
    elif unread:
        message = f"This {title} cannot read format 0.7 of {listed(unread)}, and so finds no GPU."
        draft.repair("cdi-spec-too-new", message, "generates the older format, now and at boot")
    files = node.lacking(*DROP_INS) if names_groups and NO_GROUPS not in (flags or ()) else ()
    if files:
        draft.change("cdi-boot", f"Keep the CDI spec in a format that this {title} reads")
    return files, bool(files or unread)


def cdi_environment(node: Node, engine: str) -> dict[str, str]:
    """The site's own flags hold for the specs that a run generates, too."""
    flags = (*(node.facts.engines.cdi_flags or ()), *[NO_GROUPS] * refuses_groups(node, engine))
    return {VARIABLE: ",".join(dict.fromkeys(flags))} if flags else {}
