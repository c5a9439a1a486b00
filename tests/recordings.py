"""The file that the GPU recorder writes. docs/recording.md describes it."""

import json
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, Field

from provisioner.errors import ParseError
from provisioner.node.recording import FORMAT
from provisioner.survey.raw import Survey, shaped
from provisioner.survey.sections import Command, RawActiveChecks
from provisioner.value import Value
from tests.command import BIN, ROOT, run

OUTCOMES = ("PASSED", "FAILED", "ERROR", "SKIPPED")


class Altered(Value):
    gpu: str
    runs: dict[str, Command]


class Job(Value):
    gpu: str
    pid: int
    said: str
    survey: Survey
    probes: RawActiveChecks


class Answers(Value):
    survey: Survey | None = None
    smi: dict[str, Command] | None = Field(None, alias="nvidia-smi")
    probes: RawActiveChecks | None = None
    altered: Altered | None = None
    job: Job | None = None


class Recording(Value):
    format: Literal[1]
    release: str
    taken: AwareDatetime
    root: bool
    container: bool
    answers: Answers
    failures: dict[str, str]
    unread: tuple[str, ...]


def read(path):
    """Raises ParseError."""
    try:
        document = json.loads(Path(path).read_bytes())
        version = document.get("format") if isinstance(document, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise ParseError(f"it has format {version}, and this release reads up to {FORMAT}")
        return shaped(Recording, document)
    except (OSError, ValueError, RecursionError, ParseError) as failure:
        raise ParseError(f"{path} cannot be used as a recording: {failure}") from None


def judge(path):
    """`pytest -m gpu` on a recording: the outcome of each test, by its name."""
    options = ("-m", "gpu", "-rA", "--tb=line", "-p", "no:cacheprovider")
    argv = (BIN / "pytest", *options, "tests/unit/test_real_gpu.py")
    done = run(*argv, cwd=ROOT, env={"GPU_RECORDING": str(path)})
    words = (line.split() for line in done.stdout.splitlines())
    outcomes = {w[1].partition("::")[2]: w[0] for w in words if w[:1] and w[0] in OUTCOMES}
    assert outcomes, done
    return outcomes
