"""Gathers what the user gave to train on."""

import logging
import os
from collections.abc import Iterable
from dataclasses import replace

from iceman_edge.captures import ReadOptions, read_capture
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath
from iceman_edge.flows.table import FlowTable, is_flow_table, read_flows
from iceman_edge.frames import Frames
from iceman_edge.validation import checked

Source = StrPath | Frames | FlowTable


def read_source(source: Source, options: ReadOptions) -> Frames | FlowTable:
    if isinstance(source, Frames | FlowTable):
        return source
    return (read_flows if is_flow_table(source, options) else read_capture)(source, options)


def gather(
    sources: Source | Iterable[Source], options: ReadOptions
) -> tuple[list[Frames] | list[FlowTable], list[str]]:
    """Captures without error frames that number their channels alike, or aligned flow tables;
    and what to call each.
    """
    sources = (
        [sources] if isinstance(sources, str | os.PathLike | Frames | FlowTable) else [*sources]
    )
    names = [
        f"capture {number}" if isinstance(source, Frames | FlowTable) else os.fspath(source)
        for number, source in enumerate(sources, 1)
    ]
    loaded = [read_source(source, options) for source in sources]
    tables = [table for table in loaded if isinstance(table, FlowTable)]
    if tables:
        if len(tables) < len(loaded):
            raise InputError("CAN captures and flow tables cannot train one detector together")
        joined = FlowTable.concatenate(tables)
        return [table.aligned(joined.columns, joined.categories) for table in tables], names
    captures = [checked(part).without_errors() for part in loaded if isinstance(part, Frames)]
    names = [name for name, frames in zip(names, captures, strict=True) if len(frames)]
    captures = [frames for frames in captures if len(frames)]
    if not captures:
        raise InputError("there are no frames to train on")
    channels = tuple(dict.fromkeys(name for frames in captures for name in frames.channels))
    if all(len(frames.channels) == 1 for frames in captures):
        if len(channels) > 1:
            logging.getLogger(__name__).warning(
                "the channels %s are taken to be one bus, since each capture has only one; "
                "to keep buses apart, give them in one capture",
                ", ".join(map(ascii, channels)),
            )
        return [replace(frames, channels=channels[:1]) for frames in captures], names
    return [frames.on_channels(channels) for frames in captures], names
