"""The package transaction, and the package managers that carry it out."""
