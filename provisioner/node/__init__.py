"""Scripts that run on a node, sent over standard input.

They use only the standard library of Python 3.6, leave all judgement to the controller, and return
no secrets. Those that collect leave the node as it was, and put a deadline on each command.
"""
