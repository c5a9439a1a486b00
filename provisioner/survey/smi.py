"""The output of nvidia-smi."""

import posixpath
import re
from xml.etree import ElementTree

from provisioner.errors import ParseError
from provisioner.survey.pci import parse_address
from provisioner.survey.raw import Command
from provisioner.value import Value
from provisioner.versions import DRIVER_VERSION
from provisioner.wording import excerpt

UUID = r"GPU-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# What a sick GPU shows in place of a value, while the exit status stays 0.
ERROR_VALUE = re.compile(r"\[?(ERR!|Unknown Error|GPU is lost|GPU requires reset)\]?")


class SmiGpu(Value):
    address: str
    name: str
    uuid: str | None
    mig: bool
    errors: tuple[str, ...]
    """The fields that hold an error, as 'field: value'."""
    processes: tuple[str, ...]


class SmiReport(Value):
    driver_version: str
    gpus: tuple[SmiGpu, ...]


class Smi(Value):
    """One run of `nvidia-smi -q -x`."""

    status: int | None
    report: SmiReport | None
    complaint: str
    """What it printed in place of a report, or beside it."""


def parse_report(text: str) -> SmiReport:
    """Parse the XML of `nvidia-smi -q -x`, which warnings may precede or follow."""
    match = re.search(r"<nvidia_smi_log>.*</nvidia_smi_log>", text, re.DOTALL)
    if match is None:
        raise ParseError("nvidia-smi printed no complete XML report")
    try:
        root = ElementTree.fromstring(match[0])
    except (ElementTree.ParseError, ValueError) as failure:
        raise ParseError(f"nvidia-smi printed broken XML: {failure}") from None
    # From 610 on, driver_version is followed by a note that it is deprecated.
    stated = root.findtext("kmd_version") or root.findtext("driver_version") or ""
    version = re.match(DRIVER_VERSION, stated.strip())
    if version is None:
        raise ParseError(f"nvidia-smi gave no driver version, only {stated!r:.60}")
    return SmiReport(driver_version=version[0], gpus=tuple(map(_parse_gpu, root.findall("gpu"))))


def _parse_gpu(gpu: ElementTree.Element) -> SmiGpu:
    def text(path: str) -> str:
        return (gpu.findtext(path) or "").strip()

    errors = [
        f"{field.tag}: {value}"
        for field in gpu.iter()
        if ERROR_VALUE.fullmatch(value := (field.text or "").strip())
    ]
    if text("gpu_recovery_action") not in ("", "None", "N/A"):
        errors.append(f"gpu_recovery_action: {text('gpu_recovery_action')}")
    return SmiGpu(
        address=parse_address(gpu.get("id", "")),
        name=text("product_name"),
        uuid=text("uuid") if re.fullmatch(UUID, text("uuid")) else None,
        mig=text("mig_mode/current_mig") == "Enabled",
        errors=tuple(dict.fromkeys(errors)),
        # Some programs put their arguments in their name, and arguments can be secret.
        processes=tuple(
            posixpath.basename((process.findtext("process_name") or "").strip().partition(" ")[0])
            or "unnamed"
            for process in gpu.iterfind("processes/process_info")
        ),
    )


def parse_smi(command: Command) -> Smi:
    prose = re.sub(r"<\?xml.*|<nvidia_smi_log>.*", "", command.stdout, flags=re.DOTALL)
    complaint = excerpt(f"{prose}\n{command.stderr}")
    try:
        report = parse_report(command.stdout)
    except ParseError as failure:
        return Smi(status=command.status, report=None, complaint=complaint or str(failure))
    return Smi(status=command.status, report=report, complaint=complaint)


def parse_listing(text: str) -> frozenset[str]:
    """The GPUs' UUIDs in `nvidia-smi -L`, without those of MIG devices."""
    return frozenset(re.findall(rf"^GPU \d+: .*\(UUID: ({UUID})\)", text, re.MULTILINE))
