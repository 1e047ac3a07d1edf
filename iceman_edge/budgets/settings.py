"""The TOML of budget and policy files, as people write it."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from iceman_edge.captures.protocol import MAX_EXTENDED_ID, MAX_STANDARD_ID
from iceman_edge.captures.source import open_source, quote, take_head
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath

MAX_FILE_BYTES = 4 << 20
EXTENDED_KEY = 1 << 31

_SETTING = re.compile(r"([^#=\[]+=)([^#]*)(#.*)?")

Table = dict[str, Any]


@contextmanager
def reading(path: StrPath, kind: str, keyword: re.Pattern[str]) -> Iterator[Table]:
    """A file's table. Errors within name the file. A line led by a `keyword` is no title."""
    with open_source(path) as source:
        content, _ = take_head(source, lambda head: len(head) > MAX_FILE_BYTES)
    with at(source.name):
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"a {kind} file has at most {MAX_FILE_BYTES:,} bytes")
        try:
            table = folded(tomllib.loads(_tidied(content.decode(errors="replace"), keyword)))
        except (ValueError, RecursionError) as error:
            raise InputError(f"not a TOML file: {error}") from error
        if not table:
            raise InputError(f"the file states no {kind}")
        yield table


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


def _tidied(text: str, keyword: re.Pattern[str]) -> str:
    """TOML, line for line, from text with a title, semicolons, decimal commas or bare words."""
    lines, started = [], False
    for line in map(str.strip, text.split("\n")):
        remark = line.startswith(("#", ";"))
        title = set("=[").isdisjoint(line) and not keyword.match(line)
        started = started or not (remark or title)
        if remark or not started:
            line = ""
        elif setting := _SETTING.fullmatch(line):
            value = setting[2].strip("; \t")
            if value.startswith("["):
                value = re.sub(r"(?i)(?<![\"'])free", '"free"', value.replace(";", ","))
                line = f"{setting[1]} {value}"
            elif set("\"'{").isdisjoint(value):
                line = f"{setting[1]} '{value}'"
        lines.append(line.rstrip(";"))
    return "\n".join(lines)


def folded(table: object) -> Table:
    """A table with its keys in lower case."""
    if not isinstance(table, dict):
        raise InputError(f"expected a table of settings, not {quote(str(table))}")
    lower: Table = {}
    for key, value in table.items():
        if key.casefold() in lower:
            raise InputError(f"{quote(key)} is given twice")
        lower[key.casefold()] = value
    return lower


def key_of(text: str) -> int:
    if not re.fullmatch(r"0x[0-9a-f]{1,8}", text) or int(text, 16) > MAX_EXTENDED_ID:
        raise InputError("an ID is written in hexadecimal, as 0x316 or 0x0CF00400")
    return int(text, 16) | EXTENDED_KEY * (len(text) == 10 or int(text, 16) > MAX_STANDARD_ID)
