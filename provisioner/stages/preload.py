"""Load once, in Ansible's main process, what each of its forked workers would otherwise load."""

import gc

from provisioner.catalog import load_catalog
from provisioner.catalog.stock import load_stock
from provisioner.node import collector
from provisioner.settings.model import Settings
from provisioner.stages import script
from provisioner.value import Value


def preload() -> None:
    """Only the models that have been imported so far are built."""
    load_catalog()
    load_stock()
    for model in Value.__subclasses__():
        model.model_rebuild()
    Settings.model_rebuild()
    script.script(collector.survey, {})
    gc.freeze()  # or the garbage collector of each worker touches, and so copies, all of this
