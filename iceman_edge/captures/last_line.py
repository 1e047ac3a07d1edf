"""For formats that state no length, where a line that is cut between two bytes looks whole."""

from collections.abc import Iterable, Iterator

from iceman_edge.captures.omissions import CUT
from iceman_edge.captures.source import Source
from iceman_edge.frames import Frames


def checking_last_line(batches: Iterable[Frames], source: Source) -> Iterator[Frames]:
    """Leaves out a last line without an end, if its frame is shorter than others of its ID."""
    earlier = Frames.zeros(0)
    for frames in batches:
        if source.ends_mid_line:
            lengths = earlier.length[earlier.id == frames.id[-1]]
            if len(frames) == 1 and len(lengths) and frames.length[0] < lengths.min():
                source.omissions.add(CUT, "the last line")
                return
            source.omissions.add("the file may be cut short", "the last line has no end")
        earlier = frames
        yield frames
