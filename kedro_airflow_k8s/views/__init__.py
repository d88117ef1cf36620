"""A plan, shown to people and to programs."""
