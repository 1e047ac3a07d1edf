"""What is normal on a bus, and how far a frame departs from it."""
