"""nvidia-ctk: --version, cdi generate, cdi list and system create-dev-char-symlinks."""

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


def specification(flags):
    """From 1.19 on it names the group of /dev/dri's devices, which takes format 0.7."""
    gpus = edits.gpus()
    groups = {} if "no-additional-gids-for-device-nodes" in flags else {"additionalGids": [44]}
    options = ["ro", "nosuid", "nodev", "rbind", "rprivate"]
    return {
        "cdiVersion": "0.7.0" if groups else "0.5.0",
        "kind": KIND,
        "devices": [
            *(device(index, [node]) for index, _, node in gpus),
            *(device(uuid, [node]) for _, uuid, node in gpus),
            device("all", sorted({node for _, _, node in gpus})),
        ],
        "containerEdits": {
            **groups,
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
        yield f'"{value}"' if value.replace(":", "").isdigit() else value
    elif isinstance(value, int):
        yield str(value)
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


def generate(output, flags):
    spec = specification(flags)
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
    print(f'level=info msg="Generated CDI spec with version {spec["cdiVersion"]}"', file=sys.stderr)


def list_devices():
    files = glob.glob("/etc/cdi/nvidia*.yaml") + glob.glob("/var/run/cdi/nvidia*.yaml")
    text = "\n".join(line for file in files for line in edits.read_lines(file))
    for name in sorted(set(re.findall(r'- name: "?([\w:-]+)', text))):
        print(f"{KIND}={name}")


def link_devices():
    os.makedirs("/dev/char", exist_ok=True)
    for path in filter(lambda path: not os.path.isdir(path), glob.glob("/dev/nvidia*")):
        number = os.stat(path).st_rdev
        link = f"/dev/char/{os.major(number)}:{os.minor(number)}"
        if not os.path.lexists(link):
            os.symlink(path, link)


parser = argparse.ArgumentParser(prog="nvidia-ctk", formatter_class=argparse.RawTextHelpFormatter)
banner = "NVIDIA Container Toolkit CLI version @VERSION@\ncommit: " + "0" * 40
parser.add_argument("--version", action="version", version=banner)
parser.add_argument("--quiet", action="store_true")
parser.add_argument("group", choices=["cdi", "system"])
parser.add_argument("command", choices=["generate", "list", "create-dev-char-symlinks"])
parser.add_argument("--output", default=os.environ.get("NVIDIA_CTK_CDI_OUTPUT_FILE_PATH", ""))
parser.add_argument("--feature-flag", action="append")
parser.add_argument("--create-all", action="store_true")
arguments = parser.parse_args()
if arguments.command == "generate":
    from_environment = os.environ.get("NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS", "").split(",")
    generate(arguments.output, arguments.feature_flag or from_environment)
elif arguments.command == "list":
    list_devices()
else:
    link_devices()
