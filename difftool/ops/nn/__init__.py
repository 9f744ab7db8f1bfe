"""The ops of neural networks. `difftool.nn.functional` checks the user's arguments and applies these.

Each is one node in a picture and one kernel for a backend to tune. Its derivatives are written with other ops.
"""
