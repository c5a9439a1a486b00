"""nvidia-ctk: --version, cdi generate and cdi list."""

import argparse
import glob
import json
import os
import re
import sys

import nvidia_edits as edits

KIND = "nvidia.com/gpu"


def device(name, nodes):
    return {"name": name, "containerEdits": {"deviceNodes": [{"path": node} for node in nodes]}}


def specification():
    gpus = edits.gpus()
    options = ["ro", "nosuid", "nodev", "rbind", "rprivate"]
    return {
        "cdiVersion": "0.5.0",
        "kind": KIND,
        "devices": [
            *(device(index, [node]) for index, _, node in gpus),
            *(device(uuid, [node]) for _, uuid, node in gpus),
            device("all", [node for _, _, node in gpus]),
        ],
        "containerEdits": {
            "env": ["NVIDIA_VISIBLE_DEVICES=void"],
            "deviceNodes": [{"path": node} for node in edits.control_devices()],
            "hooks": [{"hookName": "createContainer", **edits.link_hook()}],
            "mounts": [
                {"hostPath": path, "containerPath": path, "options": options}
                for path in edits.mounts()
            ],
        },
    }


def yaml_lines(value):
    if isinstance(value, str):
        yield f'"{value}"' if value.isdigit() else value
    elif isinstance(value, list):
        for item in value:
            first, *rest = yaml_lines(item)
            yield f"- {first}"
            yield from (f"  {line}" for line in rest)
    else:
        for key, item in value.items():
            if isinstance(item, str):
                yield f"{key}: {next(yaml_lines(item))}"
            else:
                yield f"{key}:"
                yield from (f"    {line}" for line in yaml_lines(item))


def generate(output):
    spec = specification()
    if output.endswith(".json"):
        text = json.dumps(spec)
    else:
        text = "\n".join(["---", *yaml_lines(spec), ""])
    if not output:
        sys.stdout.write(text)
        return
    os.makedirs(os.path.dirname(output) or ".", exist_ok=True)
    draft = f"{output}.{os.getpid()}.tmp"
    with open(draft, "w") as file:
        file.write(text)
    os.replace(draft, output)
    print('level=info msg="Generated CDI spec with version 0.5.0"', file=sys.stderr)


def list_devices():
    files = glob.glob("/etc/cdi/nvidia*.yaml") + glob.glob("/var/run/cdi/nvidia*.yaml")
    text = "\n".join(line for file in files for line in edits.read_lines(file))
    for name in sorted(set(re.findall(r'- name: "?([\w-]+)', text))):
        print(f"{KIND}={name}")


parser = argparse.ArgumentParser(prog="nvidia-ctk", formatter_class=argparse.RawTextHelpFormatter)
banner = "NVIDIA Container Toolkit CLI version @VERSION@\ncommit: " + "0" * 40
parser.add_argument("--version", action="version", version=banner)
parser.add_argument("--quiet", action="store_true")
parser.add_argument("group", choices=["cdi"])
parser.add_argument("command", choices=["generate", "list"])
parser.add_argument("--output", default=os.environ.get("NVIDIA_CTK_CDI_OUTPUT_FILE_PATH", ""))
parser.add_argument("--feature-flag", action="append")
arguments = parser.parse_args()
if arguments.command == "generate":
    generate(arguments.output)
else:
    list_devices()
