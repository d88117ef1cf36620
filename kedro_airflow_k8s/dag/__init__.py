"""From a plan to operators, and from operators to the source of one self-contained file."""
