"""Runs `kedro run` and the plan in scratch copies of a project, and compares what they give."""
