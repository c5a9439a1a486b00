"""The sessions, jobs, experiments, models and applications that CDSW runs on a node."""

from provisioner.stages.call import Call
from provisioner.survey.raw import shaped
from provisioner.value import Value


class _Answer(Value):
    engines: tuple[str, ...] | None


def sessions(call: Call, limit: int) -> list[str]:
    found = shaped(_Answer, call("cdsw", "engines", {}, limit)).engines
    if found is None:
        return ["CDSW sessions that only root can see"]
    return [f"the CDSW session {engine}" for engine in found]
