"""What provision changes inside Ansible's processes."""

import gc

from provisioner.catalog import load_catalog
from provisioner.catalog.stock import load_stock
from provisioner.node import collector
from provisioner.settings.model import Settings
from provisioner.stages import script
from provisioner.value import Value


def preload() -> None:
    """For the models that have been imported so far."""
    load_catalog()
    load_stock()
    for model in Value.__subclasses__():
        model.model_rebuild()
    Settings.model_rebuild()
    script.script(collector.survey, {})
    gc.freeze()  # or each of those processes copies all of this by looking through it for garbage
