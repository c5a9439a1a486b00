"""The files that operators write, read as they were meant."""
