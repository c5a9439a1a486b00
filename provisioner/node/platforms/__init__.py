"""Each platform's scripts. The survey calls `collect` in the one that has its name."""
