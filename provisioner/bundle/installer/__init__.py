"""The installer inside a bundle: standard library only, and Python 3.6 until a Python is chosen."""
