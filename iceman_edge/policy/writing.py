"""A policy as the text of its file."""

import re
from collections.abc import Mapping
from typing import Any

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
# The reader takes a bare number or truth value for text, so that is how a detector keeps it.
_BARE_VALUE = re.compile(r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?")


def sections(policy: Mapping[str, Any]) -> dict[tuple[str, ...], Any]:
    """Each table's settings, by the parts of its name."""
    tables: dict[tuple[str, ...], Any] = {}
    for kind, entries in policy.items():
        nested = isinstance(entries, dict) and kind != "standing"
        tables |= {(kind, k): v for k, v in entries.items()} if nested else {(kind,): entries}
    return tables


def policy_text(policy: Mapping[str, Any], before: Mapping[str, Any]) -> str:
    """A whole file, which starts with the tables that differ from `before`."""
    old, changed, kept = sections(before), list[str](), list[str]()
    for name, settings in sections(policy).items():
        lines = kept if old.get(name) == settings else changed
        lines.append(f"[{'.'.join(map(_key, name))}]")
        lines += [f"{_key(key)} = {_value(value)}" for key, value in settings.items()]
    remark = ["# The rest is the detector's policy as it stands."] * bool(kept)
    return "\n".join([*changed, *remark, *kept])


def _key(key: str) -> str:
    return key if _BARE_KEY.fullmatch(key) else _quoted(key)


def _value(value: Any) -> str:
    if isinstance(value, list):
        words = (f"0x{word:02X}" if type(word) is int else _quoted(str(word)) for word in value)
        return f"[{', '.join(words)}]"
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return text if _BARE_VALUE.fullmatch(text) else _quoted(text)


def _quoted(text: str) -> str:
    """Also escapes what the reader would take for a comment or a setting."""
    plain = (c if c.isprintable() and c not in '"\\#=' else f"\\U{ord(c):08X}" for c in text)
    return f'"{"".join(plain)}"'
