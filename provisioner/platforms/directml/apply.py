"""Make a DirectML environment, and check it by adding two vectors on its adapter."""

import operator
from collections.abc import Iterator

from provisioner.errors import ParseError
from provisioner.node.platforms import directml
from provisioner.outcome import Finding, State, error, info, warning
from provisioner.platforms.directml.facts import Addition, Environment, parse_addition
from provisioner.platforms.directml.plan import FRAMEWORKS, DirectMlStep
from provisioner.stages.delivery import deliver
from provisioner.stages.platforms import Stage
from provisioner.stages.remote_call import RemoteCall, RemoteError
from provisioner.stages.state import Record
from provisioner.survey.raw import shaped
from provisioner.survey.sections import Command
from provisioner.wording import counted, excerpt, listed

# Exact in 32 bits, and so are their sums.
NUMBERS = ([1.0, 2.5, -7.0, 1024.0], [3.0, 4.25, 2.0, 0.5])
SOFTWARE = "Microsoft Basic Render"
NEW_DRIVER = (
    "Install the current driver from AMD, Intel or NVIDIA in Windows, then run `wsl --shutdown`."
)


def make(record: Record, step: DirectMlStep, call: RemoteCall) -> None:
    """Install the framework and select its adapter. Raises RemoteError."""
    settings = record.settings
    place = {"user": settings.directml_user, "folder": step.folder}
    if step.wheels:
        deliver(record, call, [step.wheels])
    if step.install:
        arguments = place | {
            "python": step.python,
            "arguments": step.install,
            "environment": step.environment,
            "wheels": step.wheels and step.wheels.path,
        }
        limit = settings.survey_timeout + directml.INSTALL_DEADLINE
        _expect_success(call(directml.install, arguments, limit), step)
    if step.select:
        selection = place | {"text": _selection(record, step.folder, call)}
        _expect_success(call(directml.select, selection, settings.survey_timeout), step)


def _expect_success(answer: object, step: DirectMlStep) -> None:
    run = shaped(Command, answer)
    if not run.ok:
        errors = [line for line in run.stderr.splitlines() if line.lower().startswith("error")]
        source = "provision_directml_wheels" if step.wheels else "provision_directml_index"
        finding = error(
            "directml-install-failed",
            f"{step.folder} could not be set up: {excerpt(' '.join(errors)) or _last_line(run)}",
            f"Check {source}, and that the user can write there and has room: PyTorch takes "
            "several GB. Then run provision again.",
        )
        raise RemoteError(State.FAILED, finding)


def _selection(record: Record, folder: str, call: RemoteCall) -> str:
    """The text of a .pth file, which needs no activation. DirectML takes an index, Mesa a name."""
    wanted = record.settings.directml_adapter
    if wanted is None:
        return ""
    names = _run_addition(record, folder, call, every=True).names
    index = next((n for n, name in enumerate(names) if wanted.lower() in name.lower()), None)
    if index is None:
        finding = error(
            "directml-adapter-missing",
            f'No adapter has "{wanted}" in its name. DirectML sees {listed(names) or "none"}.',
            f"Correct provision_directml_adapter. If a GPU is absent: {NEW_DRIVER}",
        )
        raise RemoteError(State.FAILED, finding)
    variables = {"DML_VISIBLE_DEVICES": str(index), "MESA_D3D12_DEFAULT_ADAPTER_NAME": names[index]}
    lines = (f"import os; os.environ.setdefault({k!a}, {v!a})\n" for k, v in variables.items())
    return f"# Adapter: {wanted}\n" + "".join(lines)


def _run_addition(record: Record, folder: str, call: RemoteCall, every: bool) -> Addition:
    settings = record.settings
    arguments = {
        "user": settings.directml_user,
        "folder": folder,
        "framework": settings.directml_framework,
        "numbers": NUMBERS,
        "every": every,
    }
    limit = settings.survey_timeout + directml.PROGRAM_DEADLINE
    run = shaped(Command, call(directml.add, arguments, limit))
    try:
        if run.ok:
            return parse_addition(run)
        cause = _last_line(run)
    except ParseError as failure:
        cause = str(failure)
    fix = f"Run provision, after moving a damaged environment away. Otherwise: {NEW_DRIVER}"
    finding = error("directml-addition-failed", f"The addition failed in {folder}: {cause}", fix)
    raise RemoteError(State.FAILED, finding)


def _last_line(run: Command) -> str:
    return excerpt(run.stderr.strip().rpartition("\n")[2]) or run.complaint


class DirectMlStage(Stage):
    def check(self, record: Record, call: RemoteCall) -> Iterator[Finding]:
        node = record.node()
        folder = node.platform_facts(Environment).folder
        assert folder is not None
        added = _run_addition(record, folder, call, every=False)
        yield _judge(record, folder, added)
        if node.settings.directml_adapter:  # which hides the other adapters
            added = _run_addition(record, folder, call, every=True)
        seen, have = sum("NVIDIA" in name for name in added.names), len(node.facts.gpus)
        if seen < have:
            yield warning(
                "directml-adapter-missing",
                f"DirectML sees {counted(seen, 'NVIDIA GPU')}, and nvidia-smi {have}.",
                NEW_DRIVER,
            )


def _judge(record: Record, folder: str, added: Addition) -> Finding:
    wanted = record.settings.directml_adapter
    framework = FRAMEWORKS[record.settings.directml_framework]
    name = dict(enumerate(added.names)).get(added.index)
    if wanted and wanted.lower() not in (name or "").lower():
        return error(
            "directml-adapter-missing",
            f'The environment uses {name or "no adapter"}, and not "{wanted}".',
            f"If Windows's adapters have changed, remove {directml.SELECTION} from the "
            f"site-packages of {folder}. Then run provision.",
        )
    if name is None or SOFTWARE in name:
        message = f"DirectML finds no GPU{f', only {name}' if name else ''}."
        return error("directml-adapter-missing", message, NEW_DRIVER)
    if not added.device.endswith(f"{framework.device}{added.index}"):
        message = f"The addition ran on {added.device or 'no device'}, and not on {name}."
        return error("directml-addition-failed", message, NEW_DRIVER)
    if added.total != tuple(map(operator.add, *NUMBERS)):
        message = f"The addition on {name} gave a wrong sum: {listed(added.total)}."
        return error("directml-addition-failed", message, NEW_DRIVER)
    message = f"{framework.title} added correctly on {name}."
    return info("directml-ready", message, f"To use it: `source {folder}/bin/activate`.")


STAGE = DirectMlStage()
