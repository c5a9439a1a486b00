"""What big machines need beside the driver, and the GPUs' health."""
