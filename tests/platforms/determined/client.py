"""Run by the Python that has Determined's own client: what that makes of the stand-in master.

Its arguments are the master's URL, a JupyterLab image and the file of the master's authority. The
password is on standard input.
"""

import json
import sys
import time

from determined.common import api
from determined.common.api import authentication, bindings, certs, errors

url, image, authority = sys.argv[1:]
cert = certs.default_load(url, explicit_path=authority)
try:
    authentication.login(url, "admin", "Wrong-password-1", cert)
    refused = False
except errors.UnauthenticatedException:
    refused = True
session = authentication.login(url, "admin", sys.stdin.read(), cert)
agents = bindings.get_GetAgents(session).agents
earlier = [each.state.name for each in bindings.get_GetNotebooks(session).notebooks]

config = {"resources": {"slots": 1}, "environment": {"image": image}}
request = bindings.v1LaunchNotebookRequest(config=config)
notebook = bindings.post_LaunchNotebook(session, body=request).notebook
for _ in range(120):
    notebook = bindings.get_GetNotebook(session, notebookId=notebook.id).notebook
    if notebook.state.name in ("RUNNING", "TERMINATED"):
        break
    time.sleep(0.5)
tasks = bindings.get_GetTasks(session).allocationIdToSummary.values()
second = bindings.get_GetUserByUsername(session, username="determined").user
bindings.post_SetUserPassword(session, body="Another-password-1", userId=second.id)
authentication.login(url, "determined", "Another-password-1", cert)
killed = bindings.post_KillNotebook(session, notebookId=notebook.id).notebook
bindings.post_Logout(session)
seen = {
    "refused": refused,
    "version": bindings.get_GetMaster(api.UnauthSession(url, cert=cert)).version,
    "slots": {a.id: [slot.device.type.name for slot in a.slots.values()] for a in agents},
    "tasks": [id for task in tasks for part in task.resources for id in part.agentDevices],
    "earlier": earlier,
    "notebook": [notebook.state.name, notebook.container.devices[0].type.name, killed.state.name],
}
print(json.dumps(seen))
