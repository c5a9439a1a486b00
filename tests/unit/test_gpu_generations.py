"""What `auto` picks for GPUs of every generation. The ids are those of pci.ids."""

import pytest

from provisioner.catalog import load_catalog
from provisioner.planning.driver.select import NoDriverFits, choose_driver
from provisioner.planning.model import Node
from provisioner.settings.validate import validate
from provisioner.survey.facts import parse_survey
from provisioner.survey.raw import Survey
from tests.unit import nodes

KNOWN = {
    "Kepler": ("102d 1023 1024 0ffa 118f 128b", "470 proprietary"),
    "Maxwell": ("13f2 17fd 13bd 1381 1401 1617 17c8", "580 proprietary"),
    "Pascal": ("15f7 15f8 15f9 1b38 1bb3 1b06 1d01", "580 proprietary"),
    "Volta": ("1d81 1db1 1db4 1db8 1df6", "580 proprietary"),
    "Turing": ("1eb8 1e04 1e30 1fb2 2182 21c4", "580 open"),
    "Ampere": ("20b0 20b5 20b7 20f3 2204 2235 2237 2482 25b6", "580 open"),
    "Hopper": ("2321 2324 2329 2330 2331 2335 233b 2342 2348", "580 open"),
    "Ada": ("2684 26b1 26b9 27b8 2803 28b0", "580 open"),
    "Blackwell": ("2901 2941 2b85 2bb5 2c02 2d83 2e12 2f04 3182 31c2", "580 open"),
}


def picked(ids, source="nvidia"):
    """The branch and flavour on Ubuntu 22.04, or the code that refuses the node."""
    changes = {"gpus": ids.split(), "os": {"VERSION_ID": "22.04"}}
    facts = parse_survey(Survey.model_validate(nodes.survey("ubuntu", changes)))
    node = Node(validate({}), facts, load_catalog())
    try:
        choice = choose_driver(node, node.system, source)
    except NoDriverFits as refusal:
        return refusal.findings[0].code
    return f"{choice.wish} {choice.flavour}"


@pytest.mark.parametrize(
    ("generation", "device"),
    [(name, device) for name, (ids, _) in KNOWN.items() for device in ids.split()],
)
def test_a_known_gpu(generation, device):
    assert load_catalog().gpus.generation(device).name == generation
    assert picked(device, "distro") == KNOWN[generation][1]


@pytest.mark.parametrize(
    ("ids", "source", "expected"),
    [
        ("1db4 2330", "nvidia", "580 proprietary"),
        ("1b38 1eb8 2684", "nvidia", "580 proprietary"),
        ("1eb8 2901", "nvidia", "580 open"),
        ("102d 20b0", "distro", "470 proprietary"),
        ("102d", "nvidia", "gpu-needs-legacy-branch"),
        ("102d 2330", "distro", "gpu-generations-conflict"),
        ("1b38 2b85", "nvidia", "gpu-generations-conflict"),
        ("1db4 2342", "nvidia", "gpu-generations-conflict"),
        ("1091", "distro", "gpu-unsupported"),
        # Newer than the catalog: the newest branch on offer.
        ("3021", "nvidia", "620 open"),
        ("3f00 2330", "nvidia", "620 open"),
        ("3f00 1db4", "nvidia", "gpu-generations-conflict"),
    ],
)
def test_mixed_old_and_unknown_gpus(ids, source, expected):
    assert picked(ids, source) == expected


def test_every_mig_model_and_named_gpu_is_of_a_known_generation():
    catalog = load_catalog()
    with_mig = [device for model in catalog.fabric.mig_models for device in model.ids]
    assert all(map(catalog.fabric.has_mig, with_mig))
    assert all(catalog.gpus.generation(each).known for each in (*with_mig, *catalog.gpus.names))
