"""From captures, or from a user's model, to a detector."""
