"""DirectML under WSL."""
