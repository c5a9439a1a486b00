"""Determined's REST API, as a node asks it."""

import contextlib
import http.client
import json
import os
import ssl
from typing import Any, Dict, Iterator, List, Optional

from provisioner.node.system import Json, redact, reveal, until

LOCAL = "127.0.0.1"
DEADLINE = 10
RECONNECT_SECONDS = 30
# A new database gives it the same password as admin.
SECOND_USER = "determined"
GARBLED = (KeyError, TypeError, AttributeError)


class ApiError(Exception):
    def __init__(self, said: str, status: int = 0) -> None:
        super().__init__(redact(said)[:300])
        self.is_denial = status in (401, 403)


class Master:
    """Asked directly: a site's proxy would see the password.

    `authority` is the only certificate to trust, "" for the system's, or None for plain HTTP.
    """

    def __init__(self, host: str, port: int, authority: Optional[str]) -> None:
        self.host, self.port, self.authority, self.token = host, port, authority, ""

    def _connection(self) -> http.client.HTTPConnection:
        if self.authority is None:
            return http.client.HTTPConnection(self.host, self.port, timeout=DEADLINE)
        try:
            context = ssl.create_default_context(cadata=self.authority or None)
        except (ssl.SSLError, TypeError, ValueError) as failure:
            raise ApiError(f"the certificate to check it by is unusable: {failure}") from None
        return http.client.HTTPSConnection(self.host, self.port, timeout=DEADLINE, context=context)

    def ask(self, path: str, body: object = None) -> Any:
        connection = self._connection()
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
        try:
            connection.request(method, f"/api/v1/{path}", data, headers)
            response = connection.getresponse()
            text = response.read().decode("utf-8", "replace")
            if response.status != 200:
                raise ApiError(f"HTTP {response.status} {text.strip()}", response.status)
            return json.loads(text)
        except (OSError, ValueError, http.client.HTTPException) as failure:
            raise ApiError(str(failure) or type(failure).__name__) from None
        finally:
            connection.close()

    def version(self) -> str:
        try:
            return str(self.ask("master")["version"])
        except GARBLED:
            raise ApiError("what answers is not Determined") from None

    @contextlib.contextmanager
    def session(self, user: str, password: str) -> Iterator[None]:
        """`password` is a placeholder."""
        login = {"username": user, "password": reveal(password)}
        try:
            self.token = self.ask("auth/login", login)["token"]
            yield
        except GARBLED as failure:
            raise ApiError(f"its answer is not as expected: {failure!r}") from None
        finally:
            if self.token:
                with contextlib.suppress(ApiError):
                    self.ask("auth/logout", {})
            self.token = ""

    def agents(self) -> Json:
        """Each agent's slots, by its id."""
        return {
            agent["id"]: [
                {
                    "type": slot["device"]["type"],
                    "enabled": bool(agent["enabled"] and slot["enabled"]),
                    "busy": bool(slot.get("container")),
                    "draining": bool(agent.get("draining")),
                }
                for slot in (agent["slots"] or {}).values()
            ]
            for agent in self.ask("agents")["agents"]
        }

    def tasks(self) -> Dict[str, List[str]]:
        """The containers of each agent. The list of agents leaves out those that have no slot."""
        found: Dict[str, List[str]] = {}
        for task in (self.ask("tasks")["allocationIdToSummary"] or {}).values():
            for part in task["resources"] or ():
                for agent in () if part.get("exited") else part["agentDevices"]:
                    found.setdefault(agent, []).append(part["resourcesId"])
        return found

    def accepts(self, user: str, password: str) -> bool:
        """Whether the login works. Any failure but a denial raises ApiError."""
        try:
            with self.session(user, password):
                return True
        except ApiError as failure:
            if not failure.is_denial:
                raise
        return False


def look(master: Json, password: str) -> Json:
    """Here and below, `master` has the arguments of a Master."""
    api = Master(**master)
    try:
        version = api.version()
        with api.session("admin", password):
            seen = {"version": version, "agents": api.agents(), "tasks": api.tasks()}
        return dict(seen, shares_password=api.accepts(SECOND_USER, password))
    except ApiError as failure:
        return {"failure": str(failure), "login_refused": failure.is_denial}


def reach(master: Json) -> Json:
    try:
        return {"version": Master(**master).version()}
    except ApiError as failure:
        return {"failure": str(failure)}


def open_accounts(master: Json) -> Json:
    """The built-in `users` that have no password."""
    users = []
    for user in ("admin", SECOND_USER):
        try:
            if Master(**master).accepts(user, ""):
                users.append(user)
        except ApiError as failure:
            return {"users": users, "failure": str(failure)}
    return {"users": users}


def lock_second_user(master: Json, password: str) -> bool:
    """If it has admin's `password`, it gets one that nobody knows. Raises ApiError."""
    api = Master(**master)
    if not (api.accepts(SECOND_USER, password) and api.accepts("admin", password)):
        return False
    with api.session("admin", password):
        id = api.ask(f"users/{SECOND_USER}/by-username")["user"]["id"]
        api.ask(f"users/{id}/password", f"Aa1{os.urandom(24).hex()}")
    return True


def wait_for_agents(
    master: Json, password: str, slots: Json, drained: List[str], timeout: int
) -> Json:
    """`slots` is a count by agent. The checks that follow say what is still amiss."""
    api = Master(**master)

    def have_joined() -> bool:
        agents = api.agents()
        return all(id in agents and len(agents[id]) == count for id, count in slots.items())

    def are_back() -> bool:
        """The master goes on listing an agent that has gone, as draining. Or someone drains it."""
        agents = api.agents()
        ids = (id for id in slots if id not in drained)
        return not any(slot["draining"] for id in ids for slot in agents.get(id, ()))

    with contextlib.suppress(ApiError), api.session("admin", password):
        if until(have_joined, timeout):
            until(lambda: are_back() and have_joined(), min(timeout, RECONNECT_SECONDS))
    return {}


def try_notebook(master: Json, password: str, config: Json, timeout: int) -> Json:
    """Start JupyterLab, see what it gets, and end it."""
    api = Master(**master)
    seen: Json = {}

    def has_settled() -> bool:
        notebook = api.ask(f"notebooks/{seen['id']}")["notebook"]
        devices = (notebook.get("container") or {}).get("devices") or ()
        seen.update(state=notebook["state"], devices=[device["type"] for device in devices])
        seen["exit_status"] = notebook.get("exitStatus") or ""
        return seen["state"] in ("STATE_RUNNING", "STATE_TERMINATED")

    try:
        with api.session("admin", password):
            seen["id"] = api.ask("notebooks", {"config": config})["notebook"]["id"]
            try:
                until(has_settled, timeout)
            finally:
                if seen.get("state") != "STATE_TERMINATED":
                    api.ask(f"notebooks/{seen['id']}/kill", {})
                seen["ended"] = True
    except ApiError as failure:
        seen["failure"] = str(failure)
    return seen
