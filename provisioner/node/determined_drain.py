"""What Determined's master is asked so that agents take no tasks."""

from typing import List
from urllib.parse import quote

from provisioner.node.determined_api import Master, Refused
from provisioner.node.system import Json


def ask(master: Json, password: str, orders: List[List[str]]) -> Json:
    """Carry out the orders, each an agent's id and a path below it, then show the agents."""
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
    except Refused as failure:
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
