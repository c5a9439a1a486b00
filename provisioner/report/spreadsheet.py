"""The fleet as CSV, one row a GPU."""

import csv
import io
import re

from provisioner.outcome import GpuReport, Outcome, Severity
from provisioner.report.fleet import WELL, Fleet, changes_due
from provisioner.report.text import printable

COLUMNS = (
    *("node", "state", "gpu", "pci_address", "pci_id", "uuid", "serial", "memory_mib", "vbios"),
    *("mig", "driver_loaded", "driver_installed", "driver_wanted", "os", "kernel", "machine"),
    *("changes_due", "errors", "warnings", "basis", "taken", "limit"),
)
# A spreadsheet in a language that splits at semicolons starts a cell after each.
FORMULA = re.compile(r"""(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


def csv_text(fleet: Fleet) -> str:
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, COLUMNS)
    writer.writeheader()
    run = {"basis": fleet.basis, "taken": fleet.taken.isoformat(timespec="seconds")}
    run["limit"] = fleet.limit or ""
    for name, outcome in fleet.nodes.items():
        node = run | _node(name, outcome) | ({} if fleet.knows_changes else {"changes_due": None})
        # A node that shows no GPU may have some, unless it is well.
        for gpu in map(_gpu, outcome.gpus) if outcome.gpus or outcome.state in WELL else [{}]:
            writer.writerow({column: _cell(value) for column, value in (node | gpu).items()})
    return buffer.getvalue()


def _node(name: str, outcome: Outcome) -> dict[str, object]:
    return {
        "node": name,
        "state": outcome.state,
        **{f"driver_{kind}": version for kind, version in outcome.driver},
        **dict(outcome.system or {}),
        "changes_due": len(changes_due(outcome)),
        "errors": _codes(outcome, Severity.ERROR),
        "warnings": _codes(outcome, Severity.WARNING),
    }


def _gpu(gpu: GpuReport) -> dict[str, object]:
    # Alone, a device id such as 1e30 would be read as a number.
    named = {"gpu": gpu.name, "pci_id": f"10de:{gpu.device_id}"}
    return {column: value for column, value in gpu if column in COLUMNS} | named


def _codes(outcome: Outcome, severity: Severity) -> str:
    return " ".join(dict.fromkeys(f.code for f in outcome.findings if f.severity is severity))


def _cell(value: object) -> str:
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return FORMULA.sub(r"\1'", printable(text))
