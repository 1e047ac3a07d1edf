"""A detector as C."""
