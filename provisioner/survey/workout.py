"""The answers of the CUDA probe, `nvidia-smi nvlink -s` and `dcgmi diag`."""

import json
import re
from typing import Any

from provisioner.errors import ParseError
from provisioner.survey.raw import shaped
from provisioner.survey.smi import UUID
from provisioner.value import Value

LINK = re.compile(r"Link ([0-9]{1,3}): (?:([0-9]+(?:\.[0-9]+)?) GB/s)?")


class Probe(Value):
    """Either what the kernel computed and where, or the call that failed."""

    address: str = ""
    digest: str = ""
    call: str = ""
    result: int | None = None
    error: str = ""


class DiagResult(Value):
    test: str
    status: str
    """In lower case: pass, skip, warn or fail."""
    said: tuple[str, ...]


def _json(text: str, program: str) -> Any:
    try:
        return json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    except (ValueError, RecursionError):
        raise ParseError(f"{program} printed no complete answer") from None


def parse_probe(text: str) -> Probe:
    probe = shaped(Probe, _json(text, "the probe"))
    if not (probe.call or probe.digest):
        raise ParseError("the probe printed neither a result nor an error")
    return probe


def parse_nvlinks(text: str) -> dict[str, dict[int, float | None]]:
    """By the GPU's UUID, each link's rate in GB/s, or None for one that is inactive."""
    _, *parts = re.split(rf"(?m)^GPU \d+: .*\(UUID: ({UUID})\)", text)
    return {
        uuid: {int(link): float(rate) if rate else None for link, rate in LINK.findall(body)}
        for uuid, body in zip(parts[::2], parts[1::2], strict=True)
    }


def parse_diag(text: str) -> list[DiagResult]:
    """Parse `dcgmi diag -j`, of DCGM 2 to 4."""
    document = _json(text, "dcgmi")
    try:
        report = document.get("DCGM Diagnostic") or document["DCGM GPU Diagnostic"]
        if "runtime_error" in report:
            raise ParseError(f"{report['runtime_error']!s:.400}")
        return [
            DiagResult(test=test["name"], status=result["status"].lower(), said=_said(result))
            for category in report["test_categories"]
            for test in category["tests"]
            for result in (*test.get("results", ()), *filter(None, [test.get("test_summary")]))
        ]
    except ParseError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError):
        raise ParseError("dcgmi printed no list of tests") from None


def _said(result: dict[str, Any]) -> tuple[str, ...]:
    warnings = result.get("warnings") or []
    each = warnings if isinstance(warnings, list) else [warnings]
    return tuple(str(one["warning"] if isinstance(one, dict) else one) for one in each)
