"""Run the operator's programs on the controller, so that nothing of them outlives the run."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from provisioner import turns

COMMAND_PID = "__PROVISION_COMMAND_PID"


@contextlib.contextmanager
def started(argv: Sequence[str], grace: float = 0, **how: Any) -> Iterator[subprocess.Popen[str]]:
    """Start a program in its own session, so that its helpers get no terminal and end with it.

    If it still runs when the block ends, it has `grace` seconds after SIGTERM. Raises OSError.
    """
    with subprocess.Popen(argv, errors="replace", start_new_session=True, **how) as process:
        try:
            yield process
        finally:
            if grace and process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(grace)
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def run(
    argv: Sequence[str],
    text: str,
    deadline: float,
    grace: float = 0,
    environment: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[str] | None:
    """`text` is its standard input. None if the deadline passed. Raises OSError."""
    pipe = subprocess.PIPE
    with started(argv, grace, stdin=pipe, stdout=pipe, stderr=pipe, env=environment) as process:
        try:
            with turns.waiting():
                stdout, stderr = process.communicate(text, deadline)
        except subprocess.TimeoutExpired:
            return None
    return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)
