"""Adds clean captures, or a policy, to a detector."""
