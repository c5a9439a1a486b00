"""Adds the requested GPUs to the OCI bundle of a `runc create` command line."""

import argparse
import json
import os

import nvidia_edits as edits

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("-b", "--bundle", default=".")
config = os.path.join(parser.parse_known_args()[0].bundle, "config.json")
with open(config) as file:
    spec = json.load(file)

# Docker adds this hook for --gpus. It would inject everything a second time.
hooks = spec.setdefault("hooks", {})
hooks["prestart"] = [
    hook
    for hook in hooks.get("prestart", [])
    if os.path.basename(hook["path"]) != "nvidia-container-runtime-hook"
]

if devices := edits.requested_devices(spec):
    linux = spec["linux"]
    for path in devices:
        number = os.stat(path).st_rdev
        node = {"type": "c", "major": os.major(number), "minor": os.minor(number)}
        linux.setdefault("devices", []).append({"path": path, "fileMode": 0o666, **node})
        rules = linux.setdefault("resources", {}).setdefault("devices", [])
        rules.append({"allow": True, "access": "rwm", **node})
    spec["mounts"] += [
        {"source": path, "destination": path, "type": "bind", "options": ["ro", "rbind"]}
        for path in edits.mounts()
    ]
    hooks.setdefault("createContainer", []).append(edits.link_hook())

with open(config, "w") as file:
    json.dump(spec, file)
