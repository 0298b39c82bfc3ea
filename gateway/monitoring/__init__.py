"""Listeners to the record: metrics, notifications and the log."""
