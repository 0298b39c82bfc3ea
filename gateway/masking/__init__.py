"""Finds secrets, and keeps them out of what agents and people are shown. What counts as one is the policy's to say."""
