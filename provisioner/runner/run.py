"""Run a playbook through ansible-runner, without its unsafe defaults."""

import contextlib
import json
import os
import signal
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from ansible import constants
from ansible.plugins.loader import connection_loader

from provisioner.outcome import Finding, error
from provisioner.programs import COMMAND_PID
from provisioner.runner import in_process
from provisioner.runner.call import build_argv, build_environment
from provisioner.runner.events import Observer, Progress
from provisioner.runner.inputs import Inputs
from provisioner.runner.log import Log
from provisioner.runner.options import Options
from provisioner.runner.workspace import Workspace, discard
from provisioner.wording import excerpt

SIGNALS = (signal.SIGINT, signal.SIGTERM)
HOST_KEY_CHECKING = "ANSIBLE_HOST_KEY_CHECKING"
Handler = Callable[[dict[str, Any]], bool]


class Interruption:
    """Handles Ctrl-C: the first stops the run between steps, and the second at once.

    The playbooks look for the file `flag` between steps. `changing` says if any change has begun.
    ansible-runner's own cancelling kills ansible-playbook alone, so its workers, which have
    sessions of their own, are killed here.
    """

    def __init__(
        self, flag: Path, changing: Callable[[], bool], announce: Callable[[], None]
    ) -> None:
        self.happened = False
        self._flag, self._changing, self._announce = flag, changing, announce
        self._at_once = self._announced = False
        self._workers: set[int] = set()

    def __enter__(self) -> Self:
        self._handlers = {number: signal.signal(number, self._note) for number in SIGNALS}
        return self

    def _note(self, number: int, _: object) -> None:
        self._at_once |= self.happened or not self._changing()
        self.happened = True
        self._flag.touch()

    def poll(self) -> bool:
        """ansible-runner's cancel callback."""
        if self._at_once:
            for playbook in _children(os.getpid()):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(playbook, signal.SIGSTOP)  # so that it starts no more of them
                self._workers.update(_children(playbook))
        elif self.happened and not self._announced:
            self._announced = True
            self._announce()
        return self._at_once

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            for kill in (os.killpg, os.kill):  # one that has just begun leads no group yet
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    kill(worker, signal.SIGKILL)
        for number, handler in self._handlers.items():
            signal.signal(number, handler)


def _children(parent: int) -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            # The name, in brackets, can hold anything. The state and the parent follow it.
            if int(path.read_bytes().rpartition(b")")[2].split()[1]) == parent:
                found.append(int(path.parent.name))
    return found


@dataclass(frozen=True)
class Job:
    options: Options
    inputs: Inputs
    space: Workspace
    log: Log

    def with_variables(self, variables: Mapping[str, object]) -> "Job":
        argument = f"--extra-vars=@{self.space.pipe(json.dumps(variables).encode())}"
        arguments = (*self.inputs.arguments, argument)
        return replace(self, inputs=replace(self.inputs, arguments=arguments))


def configured(option: str) -> object | None:
    """An option of Ansible (in capitals) or of its ssh plugin, if the operator has set it."""
    plugin = {}
    if option.islower():
        connection_loader.get("ssh", class_only=True)
        plugin = {"plugin_type": "connection", "plugin_name": "ssh"}
    value, origin = constants.config.get_config_value_and_origin(option, **plugin)
    return None if origin == "default" else value


def run_playbook(playbook: str, job: Job, progress: Progress, observer: Observer) -> bool:
    """Afterwards every node in `progress` has its outcome. Returns False if interrupted."""

    def handle(event: dict[str, Any]) -> bool:
        job.log.event(event)
        progress.handle(event, observer)
        return False  # keep no copy of the event

    flag = job.space.new_path("stop")
    job = job.with_variables({"__provision_stop": str(flag)})
    with Interruption(flag, lambda: progress.changing, observer.stopping) as interruption:
        try:
            if not _ran_in_process(playbook, job, handle, interruption):
                _run_ansible(playbook, job, handle, interruption)
        except OSError as failure:  # as when its own files find no room
            progress.last_error = str(failure)
        progress.end_the_rest(_cut_short(progress, interruption.happened))
        observer.ended()
    return not interruption.happened


def _cut_short(progress: Progress, interrupted: bool) -> Finding:
    if interrupted:
        return error(
            "interrupted",
            "The run was interrupted. A step that had begun may still be finishing on the node.",
            "Run the same command again: it carries on from where the node stands.",
        )
    cause = excerpt(progress.last_error) or "it gave no reason"
    return error(
        "run-incomplete",
        f"Ansible ended before this node was done: {cause}",
        "The end of the log has more.",
    )


def _environment(job: Job) -> dict[str, str]:
    paths = constants.COLLECTIONS_PATHS, constants.DEFAULT_CALLBACK_PLUGIN_PATH
    return build_environment(job.inputs, job.space.sockets, configured, *paths)


def _ran_in_process(playbook: str, job: Job, handle: Handler, interruption: Interruption) -> bool:
    if playbook not in in_process.PLAYBOOKS or job.options.verbose:
        return False
    if job.inputs.login_password or any(map(configured, in_process.OWN_PROCESS)):
        return False
    argv = build_argv(playbook, job.options, job.inputs, configured)[1:]
    start = in_process.Start(argv, _environment(job), job.space.new_folder(len(job.inputs.hosts)))
    with contextlib.suppress(in_process.NeedsAnsible):
        in_process.run(playbook, job.inputs, start, handle, lambda: interruption.happened)
        return True
    return False


def _run_ansible(playbook: str, job: Job, handle: Handler, interruption: Interruption) -> None:
    from ansible_runner import Runner, RunnerConfig

    config = RunnerConfig(
        # New for each run: a used one replays what it held.
        private_data_dir=str(job.space.new_path("runner")),
        # Ansible looks for ansible.cfg, and for relative paths, in the operator's folder.
        project_dir=os.getcwd(),
        playbook=playbook,
        envvars=_environment(job),
        fact_cache_type=None,
        quiet=True,
        suppress_env_files=True,
    )
    config.prepare()
    config.command = build_argv(playbook, job.options, job.inputs, configured)
    config.pexpect_timeout = 0.5
    config.suppress_output_file = True
    config.env["ANSIBLE_LOCAL_TEMP"] = str(job.space.new_folder(len(job.inputs.hosts)))
    config.env[COMMAND_PID] = str(os.getpid())
    # ansible-runner turns host key checks off, over the head of ansible.cfg...
    if HOST_KEY_CHECKING not in os.environ:
        del config.env[HOST_KEY_CHECKING]
    # ...and records the whole environment in this file.
    discard(Path(config.artifact_dir, "command"))
    Runner(config, event_handler=handle, cancel_callback=interruption.poll).run()
