"""Parsers: what a node returned goes in, typed facts come out. No I/O."""
