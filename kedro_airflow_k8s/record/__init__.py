"""A run's record: the events that its tasks printed, and what they add up to."""
