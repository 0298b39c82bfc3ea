"""Differences between two versions of an object: found, applied and taken back."""
