"""What can be wrong with traffic: one module for each check."""
