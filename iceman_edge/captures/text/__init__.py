"""candump and tables, which our own kernels parse."""
