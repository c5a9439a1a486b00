"""Limits on input, each far above what a real fleet needs. docs/inventory.md lists them."""

MIB = 1024 * 1024

FILE_BYTES = 32 * MIB
LINES = 1_000_000
LINE = MIB
# Ansible splits a host's line in INI at a cost that grows with the square of a word's length.
INI_HOST_LINE = 64 * 1024
NAME = 255
NESTING = 64
ALIASED_VALUES = 2_000_000
HOSTS = 100_000
# How many names, groups and variables all the ranges of one file may expand to.
RANGE_VALUES = 1_000_000
NODE_OUTPUT = 16 * MIB
