"""Baseboards, and the packages that big machines need."""

from provisioner.value import Value


class Fabric(Value):
    pass
