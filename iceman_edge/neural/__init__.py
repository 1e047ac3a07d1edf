"""A neural detector for flow tables, guarded by a learned evasion detector."""
