"""Predicts which flights out of New York arrive late."""
