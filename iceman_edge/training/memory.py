"""Gives freed memory back to the system between the stages of training."""

import ctypes
import sys


def release() -> None:
    """glibc keeps what each thread has freed, a gigabyte after ten million frames."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
