"""A detector over files: one, or a fleet's worth."""
