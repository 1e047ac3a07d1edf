"""A simulated vehicle, and attacks made up on clean traffic."""
