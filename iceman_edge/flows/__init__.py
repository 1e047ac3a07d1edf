"""Tables of network flows."""
