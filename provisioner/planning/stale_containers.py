"""Containers that have outlived the driver whose libraries they were given."""

from collections.abc import Iterator

from provisioner.outcome import Finding, error, warning
from provisioner.planning.work import is_infrastructure
from provisioner.survey.facts import Facts

STALE = "container-driver-stale"


def check_stale(facts: Facts) -> Iterator[Finding]:
    """For a node whose loaded driver stays."""
    loaded = facts.driver.loaded
    for each in facts.activity.gpu_containers if loaded else ():
        if loaded and each.driver not in ("", loaded.version):
            # A drain leaves these running, so a good upgrade must not fail for them.
            is_left = each.is_in_pod or is_infrastructure(each)
            yield (warning if is_left else error)(
                STALE,
                f"The container {each.name} has the libraries of driver {each.driver}, and "
                f"{loaded.version} is loaded, so it cannot use its GPUs.",
                "Delete its pod, so that it is made anew."
                if each.is_in_pod
                else f"Restart or stop it, as with `docker restart {each.name}`."
                if each.is_dockers
                else "Restart or stop it.",
            )
