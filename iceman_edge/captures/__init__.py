"""Files and streams to frames, and back."""

from iceman_edge.captures.options import ReadOptions
from iceman_edge.captures.reader import read_batches, read_capture
from iceman_edge.captures.writer import write_capture

__all__ = ["ReadOptions", "read_batches", "read_capture", "write_capture"]
