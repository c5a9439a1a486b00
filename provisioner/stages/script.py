"""Pack a function of `provisioner.node` into one script, and unpack its answer."""

import json
import re
import shlex
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

from provisioner import limits
from provisioner.errors import ParseError
from provisioner.node import collector, system
from provisioner.node.packages import managers
from provisioner.outcome import State, error
from provisioner.stages.remote_call import NodeFunction, RemoteError

# Login banners and shell start-up files print too.
MARKER = "provision-answer:"
NO_PYTHON = "provision-no-python"
TOO_MUCH = "provision-too-much"
INTERPRETERS = ("/usr/bin/python3", "python3", "/usr/libexec/platform-python")

PACKAGE = "provisioner.node"
# At the top of a module. To parse the sources for these would slow every run's start.
IMPORT = re.compile(r"\nfrom (provisioner\.node[\w.]*) import (?:\(([^)]*)\)|([^#\n]*))")

BOOTSTRAP = """\
import gc, json, os, sys, types
call = json.loads({call!a})
sources = dict(call["sources"])
class Module(types.ModuleType):
    def __getattr__(self, wanted):
        if wanted.startswith("__") or self.__name__ not in sources:
            raise AttributeError("%s has no %s" % (self.__name__, wanted))
        load(self.__name__)
        return getattr(self, wanted)
def load(name):
    if name in sources:
        exec(compile(sources.pop(name), name, "exec"), vars(sys.modules[name]))
def register(name):
    parent, _, own = name.rpartition(".")
    if name not in sys.modules:
        sys.modules[name] = Module(name)
        if parent:
            setattr(register(parent), own, sys.modules[name])
    return sys.modules[name]
for name in sources:
    register(name)
if call["brief"]:
    gc.disable()
else:
    for name, _ in call["sources"]:
        load(name)
sys.modules["provisioner.node.system"].SECRETS.update(call["secrets"])
answer = getattr(sys.modules[call["module"]], call["function"])(**call["arguments"])
text = "{marker}" + json.dumps(answer)
sys.stdout.write("\\n" + (text if len(text) <= {most} else "{too_much}") + "\\n")
if call["brief"]:
    sys.stdout.flush()
    os._exit(0)
"""


def _file(module: str) -> Traversable:
    return files("provisioner").joinpath(module.partition(".")[2].replace(".", "/") + ".py")


@cache
def _source(module: str) -> str:
    return _file(module).read_text(encoding="utf-8")


@cache
def _with_imports(module: str) -> tuple[str, ...]:
    """Each module comes after those that it imports."""
    imported = [] if module == system.__name__ else [system.__name__]
    for origin, enclosed, plain in IMPORT.findall(_source(module)):
        names = (each.split() for each in (enclosed or plain).split(","))
        is_module = _file(origin).is_file()
        imported += [origin] if is_module else [f"{origin}.{words[0]}" for words in names if words]
    if module == f"{PACKAGE}.packages.dry_run":  # it finds a manager's sandbox by name
        imported += [f"{PACKAGE}.packages.{m.name}" for m in managers.MANAGERS]
    return (*dict.fromkeys(name for each in imported for name in _with_imports(each)), module)


def sources(*modules: str) -> list[tuple[str, str]]:
    """These modules and all that they import, by name, in an order in which they load."""
    names = dict.fromkeys(name for each in modules for name in _with_imports(each))
    return [(name, _source(name)) for name in names]


def script(
    function: NodeFunction,
    arguments: Mapping[str, object],
    secrets: Mapping[str, str] | None = None,
) -> bytes:
    asked = arguments.get("platforms")
    platforms = [f"{PACKAGE}.platforms.{name}" for name in asked] if isinstance(asked, dict) else []
    call = json.dumps(
        {
            "sources": sources(*platforms, function.__module__),
            "module": function.__module__,
            "function": function.__name__,
            "arguments": arguments,
            "secrets": secrets or {},
            # The survey is short and leaves nothing behind, so it loads a module only at its first
            # use, and does no tidying. Any other loads all first: it may replace Python itself.
            "brief": function is collector.survey,
        }
    )
    text = BOOTSTRAP.format(call=call, marker=MARKER, most=limits.NODE_OUTPUT, too_much=TOO_MUCH)
    return text.encode("ascii")


def interpreters(configured: str | None) -> list[list[str]]:
    """The argv of each Python to try on a node, given its ansible_python_interpreter."""
    named = configured if configured and not configured.startswith("auto") else None
    return [shlex.split(each) for each in ([named] if named else INTERPRETERS)]


def command(interpreter: str | None, length: int | None = None) -> str:
    """A shell command that runs the script on its standard input and writes no bytecode.

    `length` is the script's, where more follows it.
    """
    reader = f"-c 'import sys; exec(sys.stdin.buffer.read({length}))'" if length else "-"
    attempts = (
        f"command -v {shlex.quote(argv[0])} >/dev/null && exec {shlex.join(argv)} -IB {reader}"
        for argv in interpreters(interpreter)
    )
    return "; ".join([*attempts, f"echo {NO_PYTHON}", "cat >/dev/null"])


def require_python(stdout: str) -> None:
    """Raises RemoteError if `command` found no Python."""
    if NO_PYTHON in stdout.split():
        fix = "Install python3 on it, or correct ansible_python_interpreter."
        raise RemoteError(State.BLOCKED, error("python-missing", "The node has no Python.", fix))


def answer(stdout: str) -> object:
    _, found, rest = stdout.rpartition(f"\n{MARKER}")
    if not found:
        raise ParseError("it printed no answer")
    try:
        return json.loads(rest.partition("\n")[0])
    except ValueError:
        raise ParseError("its answer was cut short") from None
    except RecursionError:
        raise ParseError("its answer is nested too deeply") from None


def is_too_much(stdout: str) -> bool:
    """Whether the answer, or what the login's start-up files printed, is over the limit."""
    return len(stdout) > limits.NODE_OUTPUT or stdout.rstrip().endswith(f"\n{TOO_MUCH}")


def with_greeting(answered: object, stdout: str) -> object:
    """A survey cannot see what the login printed before it, so that is added here."""
    site = answered.get("site") if isinstance(answered, dict) else None
    if isinstance(site, dict):
        words = stdout.rpartition(f"\n{MARKER}")[0].strip()
        site["greeting"] = bool(words)
        site["greeting_like_json"] = any(line.strip()[:1] == "{" for line in words.splitlines())
    return answered
