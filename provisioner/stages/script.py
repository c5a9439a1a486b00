"""Pack a function of `provisioner.node` into one script, and unpack its answer."""

import json
import shlex
from collections.abc import Mapping
from importlib.resources import files

from provisioner.errors import ParseError

# Each module comes after those that it imports.
MODULES = {"collector": ("system", "docker", "collector"), "rehearsal": ("system", "rehearsal")}
# Login banners and shell start-up files print too.
MARKER = "provision-answer:"
NO_PYTHON = "provision-no-python"
INTERPRETERS = ("/usr/bin/python3", "python3", "/usr/libexec/platform-python")

BOOTSTRAP = """\
import json, sys, types
call = json.loads({call!a})
for name, source in call["sources"]:
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, name, "exec"), vars(module))
answer = getattr(module, call["function"])(**call["arguments"])
sys.stdout.write("\\n{marker}" + json.dumps(answer) + "\\n")
"""


def script(module: str, function: str, arguments: Mapping[str, object]) -> bytes:
    folder = files("provisioner.node")
    sources = [
        (f"provisioner.node.{name}", (folder / f"{name}.py").read_text(encoding="utf-8"))
        for name in MODULES[module]
    ]
    call = json.dumps({"sources": sources, "function": function, "arguments": arguments})
    return BOOTSTRAP.format(call=call, marker=MARKER).encode("ascii")


def command(interpreter: str | None) -> str:
    """A shell command that runs the script on its standard input and writes no bytecode."""
    configured = interpreter and not interpreter.startswith("auto")
    candidates = [
        shlex.split(each) for each in ([interpreter or ""] if configured else INTERPRETERS)
    ]
    attempts = (
        f"command -v {shlex.quote(argv[0])} >/dev/null && exec {shlex.join(argv)} -IB -"
        for argv in candidates
    )
    return "; ".join([*attempts, f"echo {NO_PYTHON}", "cat >/dev/null"])


def answer(stdout: str) -> object:
    _, found, rest = stdout.rpartition(f"\n{MARKER}")
    if not found:
        raise ParseError("it printed no answer")
    try:
        return json.loads(rest.partition("\n")[0])
    except ValueError:
        raise ParseError("its answer was cut short") from None
