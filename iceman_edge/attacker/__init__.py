"""The search for evasions."""
