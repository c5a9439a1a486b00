"""In the place of ssh, in the folder of `event`: reports each visit, and can have no route."""

import ast
import json
import os
import re
import subprocess
import sys

HERE = os.path.dirname(sys.argv[0])


def describe(command, script):
    """What an exec does, and the acts that it starts."""
    if packed := re.search(r"^call = json\.loads\((.*)\)$", script, re.MULTILINE):
        call = json.loads(ast.literal_eval(packed[1]))
        given = call["arguments"]
        subject = given.get("title") or given.get("subject") or ""
        name = f"{call['module'].rpartition('.')[2]}.{call['function']}"
        return f"{name} {subject}".strip(), given.get("todo", [])
    if module := re.search(r"ansible_module=['\"][\w.]*?(\w+)['\"]", script):
        return f"module {module[1]}", []
    return "reboot" if "shutdown" in command else "shell", []


def main():
    if os.path.exists(f"{HERE}/no-route"):
        print("ssh: connect to host node port 22: No route to host", file=sys.stderr)
        return 255
    if "-O" in sys.argv or "-G" in sys.argv:
        os.execvp("ssh", ["ssh", *sys.argv[1:]])
    script = None if sys.stdin.isatty() else sys.stdin.buffer.read()
    name, acts = describe(sys.argv[-1], (script or b"").decode(errors="replace"))
    with open(f"{HERE}/events", "a") as events:
        print("visit", json.dumps([name, acts]), file=events)
    done = subprocess.run(["ssh", *sys.argv[1:]], input=script, stdout=subprocess.PIPE)
    subprocess.run([f"{HERE}/event", f"end of {name}"])
    if os.path.exists(f"{HERE}/no-route"):  # the answer is lost
        print("Connection to node closed by remote host.", file=sys.stderr)
        return 255
    sys.stdout.buffer.write(done.stdout)
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
