"""What a change may disturb: the operator's consent, drains, and the order of nodes."""
