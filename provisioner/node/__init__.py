"""Scripts that run on a node, sent over standard input.

They use the standard library of Python 3.6 alone, judge nothing, leave the node as it was, put a
deadline on each command and return no secrets.
"""
