"""Incidents, and the sinks that they go to."""
