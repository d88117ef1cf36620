"""Pure stages from a snapshot to a plan: classify, group, name, route data, check."""
