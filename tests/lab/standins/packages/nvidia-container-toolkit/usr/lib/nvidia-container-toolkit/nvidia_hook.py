"""The prestart hook that serves `docker run --gpus` under plain runc."""

import json
import os
import subprocess
import sys

import nvidia_edits as edits

state = json.load(sys.stdin)
with open(os.path.join(state["bundle"], "config.json")) as file:
    spec = json.load(file)
root = os.path.join(state["bundle"], spec["root"]["path"])

if devices := edits.requested_devices(spec):
    paths, hook = devices + edits.mounts(), edits.link_hook()
    # The container has not pivoted yet, so its mount namespace still shows the node's files.
    os.setns(os.open(f"/proc/{state['pid']}/ns/mnt", os.O_RDONLY), os.CLONE_NEWNS)
    for path in paths:
        target = root + path
        os.makedirs(target if os.path.isdir(path) else os.path.dirname(target), exist_ok=True)
        if not os.path.exists(target):
            os.mknod(target)
        subprocess.run(["/usr/bin/mount", "-o", "bind,ro", path, target], check=True)
    subprocess.run(
        hook["args"], executable=hook["path"], input=json.dumps(state).encode(), check=True
    )
