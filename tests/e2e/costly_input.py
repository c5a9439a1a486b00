"""Inventories that are out to cost minutes or gigabytes, and others whose errors had no place.

`python -m tests.e2e.costly_input FOLDER` reads each as the command does, in one process, since
Ansible takes seconds to start. It prints what came of each.
"""

import json
import os
import resource
import signal
import sys
from pathlib import Path

from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import init_plugin_loader

from provisioner import limits
from provisioner.errors import InputError
from provisioner.runner.inventory import read_inventory
from provisioner.runner.plugins import collections_root

# Each takes a second at most, and minutes if its cost grows with the square of its size.
CPU_SECONDS, MEMORY = 10, 2**30
MANY = 300_000
SPACES, HUGE = " " * MANY, "a" * 20_000_000
HOST = "all:\n  hosts:\n    a.example:\n"
VARS = HOST + "  vars:\n    "
FLEET = "n[1:5000].example\n"
OVERLAPPING = "".join(f"n[{first}:9000].example\n" for first in range(1, 9000))
TABBED = "gpu:\n  children:\n    new:\n      hosts:\n        a:\n\tansible_port: 22\n        b:\n"

# By the file's name: its text, then the count of its hosts or what its refusal says.
# A name that starts with limit is for --limit, on FLEET.
CASES = {
    "line.txt": (f"a.example\n{HUGE}", "line 2: The line is longer"),
    "line.csv": (f"name,ip\n{HUGE[:MANY]},192.0.2.1\n", "line 2: A cell is longer"),
    "line.ini": (f"a.example x={HUGE}", "line 1: The line is longer"),
    "line.yml": (f"{VARS}x: {HUGE}", 1),
    "line-of-hosts.yml": (f"all:\n  hosts: {HUGE}", "name is longer"),
    "line-of-json.csv": (f'["{HUGE}"]', "name is longer"),
    "word.ini": (f"a.example x={HUGE[: 3 * MANY]}", "line 1: A host's line is longer"),
    "word.txt": (f"{HUGE[:MANY]} b\nb.example\n", 1),
    "name.ini": ("1" * 60_000 + "a1", "line 1: A host's name is longer"),
    "lines.txt": ("a\n" * 2_000_000, "1,000,000 lines"),
    "spaces.ini": (f"a.example{SPACES}ansible_port = 22", 1),
    "spaces-in-vars.ini": (f"a.example\n[all:vars]\nansible_user=a{SPACES}b", 1),
    "spaces.txt": (f"{SPACES}a.example{SPACES}\nb.example", 2),
    "spaces-in-range.txt": (f"b[1{SPACES}2]", "is not a range"),
    "spaces.yml": (f"{VARS}x: [{SPACES}}}", "line 5: YAML parsing failed"),
    "indent.yml": (f"{VARS}x: [\n{SPACES}}}", "line 6: YAML parsing failed"),
    "brackets.txt": ("a" + "[" * MANY + " b1", "line 1"),
    "section.csv": ("a.example\n[" + HUGE[:MANY], "line 2"),
    "signs.ini": (f"a.example x={'-' * 60_000}1", "line 1: A value looks like"),
    "unhashable.ini": ("a.example x={[]:1}", "line 1: A value looks like"),
    "repeated.txt": ("n[1-2000].example\n" * 5000, 2000),
    "repeated.ini": ("n[1:2000].example\n" * 5000, 2000),
    "overlapping.txt": (OVERLAPPING, "The ranges up to here"),
    "overlapping.ini": (OVERLAPPING, "The ranges up to here"),
    "long-range.txt": (f"{HUGE[:MANY]}[1-90000]", "name is longer"),
    "many-ranges.txt": ("n" + "[1-9]" * 100_000, "name is longer"),
    "groups.csv": ("name,group\nn[1-9000]," + ";".join(map(str, range(9000))), "The ranges up"),
    "variables.ini": (
        "n[1:9000] " + " ".join(f"v{n}=1" for n in range(5000)),
        "line 1: The ranges",
    ),
    "base-60.yml": (f"{VARS}x: {'1:' * MANY}1", "line 5: A number has more"),
    "date.yml": (f"{VARS}x: 2026-13-45", "line 5: YAML takes a value for a date"),
    "control.yml": (f"{VARS}x: \x1b[0m", "line 5: It has the control character U+001B"),
    "tab.yml": (TABBED, "line 6: A tab indents the line. It stands among the hosts"),
    "value.yml": (f"{HOST}    ansible_port: 22\n", "line 4: It stands among the hosts"),
    "under.yml": (f"{HOST}      - x: 1\n", "line 4: What is under a host"),
    "vars.yml": (f"{HOST}  vars:\n    - x: 1\n", "line 5: `vars` does not hold"),
    "children.yml": (f"{HOST}  children: [a, b]\n", "line 4: `children` does not hold"),
    "hosts.yml": ("all:\n  hosts: 7\n", "line 1: `hosts` does not hold"),
    "limit-absent": ("n[4001-30000].example\n" * 300, 1000),
    "limit-excluded": ("!n[2-5000].example\n" * 3000, 1),
    "limit-excluded-and-absent": ("!m[1-2]\n!n[4999-6000].example\nx[1-99]\n", "matches no host"),
    "limit-overlapping": (OVERLAPPING.replace("n[", "!n["), "The ranges up to here"),
    "limit-stars": ("*" * MANY + " x", "line 1"),
}


class TooSlow(BaseException):
    pass


def give_up(*_):
    raise TooSlow


def outcome(name):
    Path(name).write_text(CASES[name][0])
    source, limit = ("fleet.ini", f"@{name}") if name.startswith("limit") else (name, None)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        return len(read_inventory(DataLoader(), (os.path.abspath(source),), limit).settings)
    except InputError as refusal:
        return refusal.problems[0].cause[:500]
    except (TooSlow, Exception) as failure:
        return type(failure).__name__
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        os.unlink(name)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    Path("fleet.ini").write_text(FLEET)
    limits.RANGE_VALUES //= 10  # or it takes seconds to reach
    init_plugin_loader([str(collections_root())])
    signal.signal(signal.SIGPROF, give_up)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    print(json.dumps({name: outcome(name) for name in CASES}))
