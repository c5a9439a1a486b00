"""One node's odd answer must not hold up the controller, which reads those of all."""

import contextlib

import pytest

from provisioner.checks import module_refused
from provisioner.errors import ParseError
from provisioner.node.system import redact
from provisioner.planning.packages import locks
from provisioner.platforms.directml import facts as directml_facts
from provisioner.platforms.directml.facts import parse_addition
from provisioner.platforms.frameworks import apply as frameworks
from provisioner.platforms.frameworks.apply import LIMIT_REFUSED
from provisioner.platforms.slurm import conf, gres
from provisioner.platforms.slurm.facts import parse_registration
from provisioner.settings.validate import cannot_be
from provisioner.stages import diagnosis
from provisioner.survey import health, openpgp, smi
from provisioner.survey.facts import parse_survey
from provisioner.survey.raw import Survey, shaped
from provisioner.survey.sections import Command
from tests.unit import nodes
from tests.unit.cost import cpu_seconds

SIZE = 160_000


def with_version(text):
    files = {"/proc/version": f"Linux version 6.1 {text}"}
    parse_survey(shaped(Survey, nodes.survey("bare", {"files": files})))


def as_training(text):
    frameworks.judge("resnet", "image", Command(stdout="images_per_sec: 1.0", stderr=text))


def as_addition(text):
    parse_addition(Command(stdout=f"{directml_facts.MARKER}{{}}", stderr=text))


# What reads a text, and what that text repeats.
READERS = {
    "nvidia-smi's report": (smi.parse_report, "<nvidia_smi_log>"),
    "an Xid": (health.XID.search, "NVRM: Xid (0"),
    "the kernel's version": (with_version, "gcc ("),
    "a keyring": (openpgp.packets_in, openpgp.BEGIN),
    "ssh's complaint": (diagnosis.connection_failure, "a"),
    "a unit's failure": (diagnosis.UNIT.findall, "a"),
    "scontrol": (lambda text: parse_registration(Command(stdout=text)), "\n"),
    "a line of slurm.conf": (conf.PARAMETER.findall, "a"),
    "a list of Slurm's": (conf.counts, "("),
    "a GPU's model": (gres.MODEL.search, "a"),
    "a setting": (cannot_be, ":"),
    "a URL's login": (lambda text: redact(f"{text} @"), "://a:"),
    "a rejected module": (
        lambda text: module_refused.load_refusal([text]),
        "nvidia: Loading of module",
    ),
    "a wrapped message": (lambda text: module_refused.load_refusal(text.split("\n")), "NVRM: a\n"),
    "a refused limit": (LIMIT_REFUSED.search, "rlimit"),
    "a training's log": (as_training, "Created device "),
    "DirectML's log": (as_addition, "DirectML: creating device on adapter 0 (" + "(" * 9),
    "dnf's locks": (lambda text: locks._without_block(text, "a"), "# provision: a\n"),
}


@pytest.mark.parametrize("name", READERS)
def test_a_text_that_repeats_itself_costs_about_as_much_as_words(name):
    reader, unit = READERS[name]

    def reading(text):
        with contextlib.suppress(ParseError):
            reader(text)

    plain = cpu_seconds(lambda: reading("so,\n" * (SIZE // 4)))
    assert cpu_seconds(lambda: reading(unit * (SIZE // len(unit)))) < 5 * plain + 0.1
