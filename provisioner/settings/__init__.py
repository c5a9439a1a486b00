"""The `provision_` inventory variables."""
