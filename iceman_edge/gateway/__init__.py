"""Live buses: watching and replaying."""
