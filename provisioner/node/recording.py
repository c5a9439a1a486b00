"""Record what this machine's GPUs answer, for provision's checks to judge anywhere.

It reads the machine and runs a small CUDA kernel on each idle GPU. It needs no root, sends
nothing, and writes nothing but the recording.
"""

import argparse
import contextlib
import ctypes
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
import traceback
from typing import Any, Callable, Dict, List, Optional, TextIO

from provisioner.node import active_checks, collector, redaction, smi, system
from provisioner.node.system import Json, run

FORMAT = 1
GPU_FIELDS = "index,pci.bus_id,uuid,name,vbios_version,driver_version,mig.mode.current"
CSV = "--format=csv,noheader"
QUERIES = {
    "listing": ["-L"],
    "gpus": [f"--query-gpu={GPU_FIELDS}", CSV],
    "modes": ["--query-gpu=uuid,compute_mode,mig.mode.current", CSV],
    "apps": ["--query-compute-apps=gpu_uuid", CSV],
}
# In place of the probe's xor.b32: one that computes something else, and one that does not exist.
INSTRUCTIONS = ("or.b32", "no.b32")
# It keeps its GPU until its standard input ends.
TRIAL = """\
import json, marshal, os, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
cuda = {"__name__": "cuda"}
exec(marshal.loads(bytes.fromhex(os.environ["PROBE"])), cuda)
cuda["PTX"] = cuda["PTX"].replace(b"xor.b32", sys.argv[1].encode())
print(json.dumps(cuda["probe"]()), flush=True)
sys.stdin.read()
"""
# A step is several programs, each with a timeout of its own.
TIMEOUTS_A_STEP = 5
# The kernel gives its first PID namespace this number.
HOSTS_PROCESSES = "pid:[4026531836]"
PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS, CAP_MKNOD = 24, 38, 27
SERIAL = re.compile(r"(<(?:\w*serial\w*|pdi)>)(?!N/A)[^<]+")


class Recording:
    def __init__(self, file: TextIO, release: str, timeout: float) -> None:
        self.file, self.timeout = file, timeout
        self.document: Json = {
            "format": FORMAT,
            "release": release,
            "taken": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "root": os.geteuid() == 0,
            "container": system.link_target("/proc/self/ns/pid") != HOSTS_PROCESSES,
            "answers": {},
            "failures": {},
            "unread": [],
        }

    def step(self, name: str, work: Callable[[], Any], longer: float = 0) -> Any:
        """None if it fails. It runs in a thread, which can be left behind in a hung driver."""
        ended: Json = {}

        def attempt() -> None:
            try:
                ended["answer"] = work()
            except Exception:
                ended["failure"] = traceback.format_exc()

        _say(f"Recording: {name}")
        failures, deadline = self.document["failures"], TIMEOUTS_A_STEP * self.timeout + longer
        failures[name] = "the recorder was stopped during this step"
        if self.file is not sys.stdout:
            self.save()
        thread = threading.Thread(target=attempt, daemon=True)
        thread.start()
        thread.join(deadline)
        if "answer" not in ended:
            failures[name] = ended.get("failure", f"no answer within {deadline:g} s")
            return None
        del failures[name]
        self.document["answers"][name] = ended["answer"]
        return ended["answer"]

    def save(self) -> None:
        self.document["unread"] = _unread(self.document["answers"].get("survey"))
        text = json.dumps(redaction.hidden(self.document), indent=1) + "\n"
        if self.file is not sys.stdout:
            self.file.seek(0)
        self.file.write(text)
        self.file.flush()
        if self.file is not sys.stdout:
            self.file.truncate()


def record(recording: Recording, diagnose: bool) -> None:
    timeout, step = recording.timeout, recording.step
    sees_all = recording.document["root"] and not recording.document["container"]
    survey = step("survey", lambda: _survey(timeout))
    if survey and not (survey["smi"] and survey["smi"]["status"] is not None):
        recording.document["failures"]["nvidia-smi"] = (
            survey["smi"]["stderr"] if survey["smi"] else "no NVIDIA driver is loaded"
        )
        return
    if survey or os.path.exists("/proc/driver/nvidia/version"):
        step("nvidia-smi", lambda: _queries(timeout))
    if not survey:
        return
    checks = step(
        "probes",
        lambda: active_checks.run_all(survey, True, timeout, diagnose, sees_all),
        active_checks.DIAG_DEADLINE if diagnose else 0,
    )
    probes = checks["probes"] if checks else {}
    working = [uuid for uuid, runs in probes.items() if "digest" in _stdout(runs.get(uuid))]
    hung = any(each["status"] is None for runs in probes.values() for each in runs.values())
    if working and not hung:
        step("altered", lambda: _altered(working[0], timeout))
        step("job", lambda: _with_job(working[0], timeout, sees_all))


def _stdout(answer: Optional[Json]) -> str:
    return str(answer["stdout"]) if answer else ""


def _survey(timeout: float) -> Json:
    """A recording is published, so it also leaves out what only a plan needs."""
    survey = redaction.scrubbed(collector.survey(timeout=timeout))
    survey.update(journal={}, identity=None)
    survey["dpkg"]["last_command"] = (survey["dpkg"]["last_command"] or "").split(" ")[0] or None
    survey["site"]["keyrings"] = {}
    survey["module"]["signing"].update(certificates={}, efi={}, keyring=[])
    survey["fabric"]["addresses"] = None
    if survey["smi"]:
        survey["smi"]["stdout"] = SERIAL.sub(rf"\1{redaction.HIDDEN}", survey["smi"]["stdout"])
    return survey


def _queries(timeout: float) -> Dict[str, Json]:
    """nvidia-smi's other formats, to compare the survey with."""
    answers: Dict[str, Json] = {}

    def ask(name: str, *arguments: str) -> None:
        if all(each["status"] is not None for each in answers.values()):
            answers[name] = run(["nvidia-smi", *arguments], timeout)

    for name, arguments in QUERIES.items():
        ask(name, *arguments)
    for uuid in re.findall(r"(?m)^GPU-[\w-]+", _stdout(answers.get("modes"))):
        ask(f"processes {uuid}", "-q", "-d", "PIDS", "-i", uuid)
        ask(f"instances {uuid}", "mig", "-i", uuid, "-lgi")
    for answer in answers.values():  # a process's name can be its command line
        answer["stdout"] = re.sub(r"(?m)^( +Name +: \S*).*", r"\1", answer["stdout"])
    return answers


def _trial(instruction: str) -> List[str]:
    return [sys.executable, "-IB", "-c", TRIAL, instruction]


def _altered(uuid: str, timeout: float) -> Json:
    runs = {
        each: run(_trial(each), timeout, active_checks.probe_environment(uuid))
        for each in INSTRUCTIONS
    }
    return {"gpu": uuid, "runs": runs}


def _with_job(uuid: str, timeout: float, sees_all: bool) -> Json:
    """The survey and the probes again, while a process of ours has one GPU."""
    with subprocess.Popen(
        _trial("xor.b32"),
        env=dict(os.environ, **active_checks.probe_environment(uuid)),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as job:
        assert job.stdout is not None
        said = job.stdout.readline().decode("utf-8", "replace")
        survey = _survey(timeout)
        probes = active_checks.run_all(survey, False, timeout, sees_all=sees_all)
    return {"gpu": uuid, "pid": job.pid, "said": said, "survey": survey, "probes": probes}


def _unread(survey: Optional[Json]) -> List[str]:
    paths = {re.sub(r"^/proc/\d+(/\w+).*", r"/proc/*\1", path) for path in set(system.DENIED)}
    unread = [f"{path}: permission denied" for path in sorted(paths)]
    if not survey:
        return unread
    commands = {
        "the kernel's log": survey["health"]["kernel_log"],
        "the packages": survey["packages"],
        "systemd's units": survey["units"],
        "nvidia-smi's report": survey["smi"] or {},
    }
    for what, answer in commands.items():
        # dpkg-query ends with 1 if one of its patterns matches nothing.
        if answer.get("status", 0) != 0 and (answer is survey["smi"] or not answer["stdout"]):
            said = (answer["stderr"] or answer["stdout"]).strip().partition("\n")[0]
            unread.append(f"{what}: {said}")
    if "error" in (survey["docker"]["info"] or ()):
        unread.append(f"Docker's state: {survey['docker']['info']['error']}")
    if survey["pci"] is None:
        unread.append("the PCI bus: /sys does not show it")
    return unread


def _restrain() -> None:
    """Keep nvidia-smi and CUDA from loading modules and making devices, even by a setuid helper."""
    prctl = ctypes.CDLL(None).prctl
    prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    for capability in (smi.CAP_SYS_MODULE, CAP_MKNOD):
        prctl(PR_CAPBSET_DROP, capability, 0, 0, 0)
    # A GPU that our cgroup denies us is someone else's.
    smi.OUTSIDE.clear()


def _say(line: str) -> None:
    with contextlib.suppress(OSError):
        print(line, file=sys.stderr)


def _create(path: str) -> TextIO:
    """A new file that only the user who ran the recorder can read."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with contextlib.suppress(KeyError, ValueError, OSError):
        os.fchown(descriptor, int(os.environ["SUDO_UID"]), int(os.environ["SUDO_GID"]))
    return open(descriptor, "w", encoding="ascii")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-o", "--output", default="gpu-recording.json", help="a new file, or - for standard output")
    add("--timeout", type=int, default=60, help="seconds for each program (default: 60)")
    add("--diag", action="store_true", help="also run `dcgmi diag -r 2`, which takes minutes")
    options = parser.parse_args()
    if not 0 < options.timeout <= 3600:
        parser.error("--timeout must be from 1 to 3600")
    return options


def main(release: str) -> int:
    options = _options()
    for each in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(each) is signal.SIG_DFL:
            signal.signal(each, signal.default_int_handler)
    _restrain()
    try:
        file = sys.stdout if options.output == "-" else _create(options.output)
        recording = Recording(file, release, options.timeout)
        with contextlib.suppress(KeyboardInterrupt):
            record(recording, options.diag)
        recording.save()
    except OSError as failure:
        _say(f"{options.output} cannot be written: {failure.strerror}. Name a new file with -o.")
        return 2
    document = recording.document
    if document["container"]:
        _say("Not read: the host's packages, services and processes, since this is a container")
    for unread in document["unread"]:
        _say(f"Not read: {unread}")
    for name, why in document["failures"].items():
        _say(f"Not recorded: {name}: {redaction.hide(why).strip().splitlines()[-1]}")
    written = "the recording" if file is sys.stdout else options.output
    _say(f"Wrote {written}. Read it before you send it.")
    return 1 if document["failures"] else 0
