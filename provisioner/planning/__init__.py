"""Decide what to do: settings, facts and a dry run go in, changes and findings come out. No I/O."""
