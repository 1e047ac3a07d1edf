"""The integer tree ensemble: import, fit and score."""
