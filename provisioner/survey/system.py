"""The operating system, its units and what runs on it."""

import re

from provisioner.errors import ParseError
from provisioner.survey.raw import Command, Survey
from provisioner.value import Value

# As /proc/PID/comm shows them: cut to 15 characters.
SCHEDULERS = frozenset(
    {
        "condor_startd",
        "determined-agen",
        "k3s-agent",
        "k3s-server",
        "kubelet",
        "kubelite",
        "nomad",
        "pbs_mom",
        "sbatchd",
        "sge_execd",
        "slurmd",
    }
)
CONTAINER_MONITORS = frozenset({"containerd-shim", "conmon"})


class OperatingSystem(Value):
    id: str
    version: str
    codename: str
    title: str
    machine: str


class Unit(Value):
    exists: bool = False
    active: bool = False
    enabled: bool = False
    masked: bool = False


def parse_assignments(text: str) -> dict[str, str]:
    """Read shell-style KEY=value lines. The last assignment wins."""
    pattern = r"""^[ \t]*(?:export[ \t]+)?(\w+)=(?:"([^"\n]*)"|'([^'\n]*)'|(\S*))"""
    return {key: "".join(forms) for key, *forms in re.findall(pattern, text, re.MULTILINE)}


def parse_os(survey: Survey) -> OperatingSystem:
    fields = parse_assignments(survey.required("/etc/os-release"))
    if not fields.get("ID"):
        raise ParseError("/etc/os-release has no ID")
    return OperatingSystem(
        id=fields["ID"],
        version=fields.get("VERSION_ID", ""),
        codename=fields.get("VERSION_CODENAME", ""),
        title=fields.get("PRETTY_NAME") or fields["ID"],
        machine=survey.machine,
    )


def parse_units(shown: Command) -> dict[str, Unit] | None:
    """Parse `systemctl show`. None when systemd does not answer."""
    if not shown.ok:
        return None
    return {
        fields["Id"]: Unit(
            exists=fields.get("LoadState") != "not-found",
            active=fields.get("ActiveState") == "active",
            enabled=fields.get("UnitFileState") == "enabled",
            masked=fields.get("LoadState") == "masked",
        )
        for fields in map(parse_assignments, shown.stdout.split("\n\n"))
        if "Id" in fields
    }
