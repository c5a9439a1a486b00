"""Drain a node of Determined: disable its agents at the master, and keep them stopped.

A master forgets an agent that is away for 25 s, and enables it when it comes back. So only an agent
that does not start stays drained through a reboot.
"""

import contextlib
import os
import re
from typing import List
from urllib.parse import quote

from provisioner.node import journal
from provisioner.node.containers import daemons, docker
from provisioner.node.platforms.determined_api import ApiError, Master
from provisioner.node.system import Json, pids_named, read, run, shares_namespace

CONFIG = "/etc/determined/agent.yaml"
SUBJECT = "determined-agents"
AGENT_LABEL, TASK_LABEL = "ai.determined.container.agent", "ai.determined.container.id"
DEADLINE = 120


def look() -> Json:
    """The `ids` of those that run or were stopped for a drain, and their `tasks` in Docker."""
    tasks: Json = {}
    for each in _containers():
        labels = each["Config"]["Labels"] or {}
        if AGENT_LABEL in labels:
            tasks.setdefault(labels[AGENT_LABEL], []).append(labels.get(TASK_LABEL, each["Id"]))
    running = _running()
    return {
        "ids": sorted({each["id"] for each in (*running, *_stopped())}),
        "unstoppable": sorted(each["id"] for each in running if not _can_stop(each)),
        "tasks": tasks,
    }


def _can_stop(agent: Json) -> bool:
    """Only one that can be started again: no bare process, or --rm container without a unit."""
    return "container" in agent or "unit" in agent


def stop() -> Json:
    """One that could not be started again is left running."""
    due = list(filter(_can_stop, _running()))
    earlier = _stopped()
    new = [each for each in due if all(each["id"] != other["id"] for other in earlier)]
    if new:
        journal.save(SUBJECT, {"format": 1, "agents": [*earlier, *new]})
    commands = []
    for agent in due:
        if "unit" in agent:
            if agent["at_boot"]:
                commands.append(["systemctl", "disable", "--no-reload", agent["unit"]])
            commands.append(["systemctl", "stop", agent["unit"]])
        else:
            if agent["at_boot"]:
                commands.append(_docker("update", "--restart=unless-stopped", agent["container"]))
            commands.append(_docker("stop", agent["container"]))
    return _run_all(commands)


def start() -> Json:
    """Undo `stop`. A container that has been replaced or removed since needs nothing."""
    commands = []
    for agent in _stopped():
        if "unit" in agent:
            if agent["at_boot"]:
                commands.append(["systemctl", "enable", "--no-reload", agent["unit"]])
            commands.append(["systemctl", "start", agent["unit"]])
        elif not _is_gone(agent["container"]):
            if agent["at_boot"]:
                commands.append(_docker("update", "--restart=always", agent["container"]))
            commands.append(_docker("start", agent["container"]))
    answer = _run_all(commands)
    if "failure" not in answer:
        journal.clear(SUBJECT)
    return answer


def _docker(*arguments: str) -> List[str]:
    return [*docker.CLIENT, *arguments]


def _is_gone(container: str) -> bool:
    said = run(_docker("container", "inspect", "--format={{.Id}}", container))["stderr"]
    return "no such" in said.lower() and container in said


def _run_all(commands: List[List[str]]) -> Json:
    for command in commands:
        done = run(command, DEADLINE)
        if done["status"] != 0:
            return {"failure": f"`{' '.join(command)}` failed: {done['stderr'].strip()}"}
    return {"changed": bool(commands)}


def _stopped() -> List[Json]:
    return list((journal.load(SUBJECT) or {}).get("agents", ()))


def _running() -> List[Json]:
    """`at_boot` is whether a boot would start it, even after a plain stop."""
    found = []
    for pid in pids_named("determined-agen"):
        if shares_namespace(pid, "pid"):
            id = _id(pid, daemons.words(pid), daemons.words(pid, "environ"), os.uname().nodename)
            found.append(dict(_unit(pid), id=id))
    for each in _containers():
        config, host, pid = each["Config"], each["HostConfig"], str(each["State"]["Pid"])
        if "determined-agent" in config["Image"]:
            id = _id(pid, each["Args"] or [], config["Env"] or [], config["Hostname"])
            agent = _client_unit(config["Image"])
            if not (agent or host["AutoRemove"]):
                at_boot = host["RestartPolicy"]["Name"] == "always"
                agent = {"container": each["Id"], "at_boot": at_boot}
            found.append({"id": id, **agent})
    return found


def _client_unit(image: str) -> Json:
    """The unit of a `docker run` in the foreground, which hands its signal on to the container."""
    clients = [pid for pid in pids_named("docker") if {"run", image} <= set(daemons.words(pid))]
    return _unit(clients[0]) if len(clients) == 1 else {}


def _unit(pid: str) -> Json:
    """Only a unit of its own: an agent that cron has started is in cron's."""
    cgroups = read(f"/proc/{pid}/cgroup") or ""
    found = re.search(r"(?m)/([^/\n]*determined[^/\n]*\.service)$", cgroups)
    if found is None:
        return {}
    state = run(["systemctl", "is-enabled", found.group(1)])["stdout"].strip()
    return {"unit": found.group(1), "at_boot": state == "enabled"}


def _containers() -> List[Json]:
    """A connection would start a daemon that does not run."""
    if pids_named("dockerd"):
        with contextlib.suppress(*docker.UNUSABLE):
            listed = docker.ask("/containers/json")
            shown = (docker.ask(f"/containers/{each['Id']}/json") for each in listed)
            return [each for each in shown if "Config" in each]
    return []


def _id(pid: str, words: List[str], environment: List[str], hostname: str) -> str:
    flags = {pair[0]: pair[1] for pair in daemons.options(words, "--agent-id", "--config-file")}
    variables = dict(each.partition("=")[::2] for each in environment)
    path = flags.get("--config-file") or variables.get("DET_CONFIG_FILE") or CONFIG
    config = read(f"/proc/{pid}/root{path}") or ""
    in_file = re.findall(r"""(?m)^agent_id: *["']?([^\s"']+)""", config)
    return flags.get("--agent-id") or variables.get("DET_AGENT_ID") or (*in_file, hostname)[0]


def ask(master: Json, password: str, orders: List[List[str]]) -> Json:
    """POST each of `orders`, an agent's id and a path below it, then list the agents."""
    api = Master(**master)
    try:
        api.version()  # whatever else listens there must not be told the password
        with api.session("admin", password):
            for id, *path in orders:
                words = "/".join(quote(word, safe="") for word in (id, *path))
                # Without `drain`, the master kills the tasks.
                api.ask(f"agents/{words}", {"drain": True} if path[-1] == "disable" else {})
            listed, tasks = api.ask("agents")["agents"], api.tasks()
            shown = {each["id"]: _shown(each, tasks.get(each["id"], [])) for each in listed}
            return {"agents": shown}
    except ApiError as failure:
        return {"failure": str(failure), "login_refused": failure.is_denial}


def _shown(agent: Json, tasks: List[str]) -> Json:
    slots = agent["slots"] or {}
    in_slots = {slot["container"]["id"] for slot in slots.values() if slot.get("container")}
    return {
        "enabled": bool(agent["enabled"]),
        "draining": bool(agent.get("draining")),
        "disabled_slots": sorted(id for id, slot in slots.items() if not slot["enabled"]),
        "tasks": sorted(in_slots.union(tasks)),
    }
