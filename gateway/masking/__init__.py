"""Keeps masked values out of what a write, or its refusal, tells an agent."""
