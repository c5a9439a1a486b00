"""The rule that a bundle is used only if something vouches for it."""

from provisioner.bundle.opened import Opened
from provisioner.bundle.refusal import refusal
from provisioner.starter.vouching import operator_vouches, unvouched


def vouched(bundle: Opened, may_ask: bool) -> Opened:
    """Raises InputError, unless the operator says yes where nothing else vouches."""
    if bundle.vouched_by:
        return bundle
    if may_ask and operator_vouches(bundle.name, bundle.id, bundle.signer):
        return bundle.model_copy(update={"vouched_by": "operator"})
    raise refusal(*unvouched(bundle.name, bundle.signer))
