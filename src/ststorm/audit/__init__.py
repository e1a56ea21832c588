"""Checks on the data, before any training."""
