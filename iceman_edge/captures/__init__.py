"""Files and streams to frames, and back."""
