"""The deployable detector: training, monitoring and its file."""
