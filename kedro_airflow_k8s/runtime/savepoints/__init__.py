"""Savepoints: run only what changed.

`check` runs once at the start of a run and decides which nodes have work. `recorder` runs inside
each task and saves what its nodes produced. A wrong hit is far worse than a miss, so every doubt
here ends in running a node, or in not saving it.
"""
