"""What one detector trusts or checks that another does not, and the reverse."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from iceman_edge.checks.registry import rows_of
from iceman_edge.checks.wording import duration
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.summary import summarize
from iceman_edge.errors import InputError, printable
from iceman_edge.policy.wording import policy_lines
from iceman_edge.profile.profile import Profile

LOOSER, STRICTER, OTHER = "looser", "stricter", "other"
_HEADINGS = {
    LOOSER: "Newly trusted, or no longer checked",
    STRICTER: "No longer trusted, or newly checked",
    OTHER: "Other changes",
}
_NOTABLE = 1.25  # Margins move a little with every capture.


class Change(NamedTuple):
    effect: str  # on what passes
    subject: str
    text: str


def differences(old: Detector, new: Detector) -> list[Change]:
    before, after = summarize(old), summarize(new)
    if before["features"] != after["features"]:
        kinds = f"{before['features']} and {after['features']}"
        raise InputError(f"detectors on {kinds} features cannot be compared")
    changes = list(_whole(old, new, before, after))
    if old.features.profile and new.features.profile:
        changes += _messages((old.features.profile, new.features.profile), before, after)
        changes += _permissions(before["profile"], after["profile"])
        changes += _signals(before["signals"], after["signals"])
    return sorted(changes, key=lambda change: list(_HEADINGS).index(change.effect))


def format_differences(changes: list[Change]) -> str:
    sections = [
        "\n".join([heading, *lines])
        for effect, heading in _HEADINGS.items()
        if (lines := [printable(f"  {c.subject}: {c.text}") for c in changes if c.effect == effect])
    ]
    return "\n\n".join(sections) or "They trust and check the same."


def _whole(
    old: Detector, new: Detector, before: dict[str, Any], after: dict[str, Any]
) -> Iterator[Change]:
    if before["budget"] != after["budget"]:
        was, now = (one.budget.describe(after["features"]) for one in (old, new))
        yield Change(OTHER, "Budget", f"{now}; was {was}")
    trees, refitted = (one.grader.arrays() for one in (old, new))
    if not all(np.array_equal(trees[name], refitted[name]) for name in refitted):
        yield Change(OTHER, "Ensemble", "the trees or the regions differ")


def _messages(
    profiles: tuple[Profile, Profile], before: dict[str, Any], after: dict[str, Any]
) -> Iterator[Change]:
    entries = (before["profile"]["messages"], after["profile"]["messages"])
    pairs = profiles[1].shared_with(profiles[0])
    several = any(len(profile.channels) > 1 for profile in profiles)

    def subject(entry: dict[str, Any]) -> str:
        return f"{entry['channel']} " * several + entry["message"]

    for side, effect, text in ((0, STRICTER, "is no longer known"), (1, LOOSER, "is now known")):
        for at in np.setdiff1d(np.arange(len(entries[side])), pairs[:, side]):
            yield Change(effect, subject(entries[side][at]), text)
    for pair in pairs.tolist():
        was, now = entries[0][pair[0]], entries[1][pair[1]]
        for check in was["checks_on"]:
            if check not in now["checks_on"]:
                yield Change(LOOSER, subject(now), f"{check} is off: {now['checks_off'][check]}")
        if gained := [check for check in now["checks_on"] if check not in was["checks_on"]]:
            yield Change(STRICTER, subject(now), f"now checked: {', '.join(gained)}")
        for effect, one, other in ((LOOSER, 1, 0), (STRICTER, 0, 1)):
            ends = (profiles[one], pair[one]), (profiles[other], pair[other])
            if wider := list(_wider(*ends)):
                verb = "now passes" if one else "no longer passes"
                yield Change(effect, subject(now), f"{verb} {'; '.join(wider)}")


def _wider(own: tuple[Profile, int], other: tuple[Profile, int]) -> Iterator[str]:
    """What passes in a message of one profile, and not in that of the other."""
    mine, theirs = (profile.tables.messages[at] for profile, at in (own, other))
    if mine["forms"] & ~theirs["forms"]:
        yield "other lengths"
    if theirs["cyclic"] and _NOTABLE * mine["period"] < theirs["period"]:
        yield (
            f"a frame every {duration(mine['period'])}" if mine["cyclic"] else "frames at any time"
        )
    elif (
        mine["allowance"] > _NOTABLE * theirs["allowance"]
        or mine["odd_limit"] > 0 == theirs["odd_limit"]
    ):
        yield "more extra frames"
    if mine["silence"] > _NOTABLE * theirs["silence"] > 0:
        yield f"a silence of {duration(mine['silence'])}"
    (values, rules), (other_values, other_rules) = _pages(*own), _pages(*other)
    if mine[["width", "mux_byte", "mux_mask"]] != theirs[["width", "mux_byte", "mux_mask"]]:
        return
    if extra := sorted(set(values) - set(other_values)):
        yield f"the multiplexer at {', '.join(f'{value:02X}' for value in extra)}"
    _, at, other_at = np.intersect1d(values, other_values, return_indices=True)
    a, b = rules[at], other_rules[other_at]
    values_differ = (a["low"] < b["low"]) | (a["high"] > b["high"])
    values_differ |= (
        b["constant_mask"] & ~(a["constant_mask"] & ~(a["constant_bits"] ^ b["constant_bits"])) > 0
    )
    for what, wider in (
        ("other values", values_differ),
        ("larger steps", a["step"] > _NOTABLE * b["step"]),
    ):
        if places := np.flatnonzero(wider.any(axis=0)).tolist():
            yield f"{what} in byte{'s' * (len(places) > 1)} {', '.join(map(str, places))}"


def _pages(profile: Profile, message: int) -> tuple[list[int], np.ndarray]:
    """The multiplexer's values, with -1 for the first page, and a row of rules for each."""
    tables = profile.tables
    values = [-1, *tables.pages["mux_value"][rows_of(tables, "pages", message)][1:].tolist()]
    rules = tables.rules[rows_of(tables, "rules", message)]
    return values, rules.reshape(len(values), tables.messages["width"][message])


def _permissions(before: dict[str, Any], after: dict[str, Any]) -> Iterator[Change]:
    """The testers that are trusted, and the policy, whose lines may allow or restrict."""
    for subject, was, now in (
        ("Protocols", before["protocols"], after["protocols"]),
        ("Policy", policy_lines(before["policy"]), policy_lines(after["policy"])),
    ):
        yield from (Change(OTHER, subject, f"now: {line}") for line in now if line not in was)
        yield from (Change(OTHER, subject, f"no longer: {line}") for line in was if line not in now)


def _signals(before: list[dict[str, Any]], after: list[dict[str, Any]]) -> Iterator[Change]:
    def guarantees(signals: list[dict[str, Any]]) -> dict[tuple[Any, ...], dict[str, Any]]:
        """The weakest of each signal that has one, by the signal's place."""
        place = ("start", "length", "byte_order", "page")
        return {
            (s["message"].split()[0], *(s[key] for key in place)): max(
                s["guarantees"], key=lambda g: g["widest_lie"]
            )
            for s in signals
            if s["guarantees"]
        }

    was, now = guarantees(before), guarantees(after)
    for key in {**was, **now}:
        if key not in now:
            yield Change(LOOSER, key[0], f"no longer guaranteed: {was[key]['text']}")
        elif key not in was:
            yield Change(STRICTER, key[0], f"now guaranteed: {now[key]['text']}")
        elif now[key]["widest_lie"] > _NOTABLE * was[key]["widest_lie"]:
            yield Change(LOOSER, key[0], f"a larger lie can pass: {now[key]['text']}")
        elif was[key]["widest_lie"] > _NOTABLE * now[key]["widest_lie"]:
            yield Change(STRICTER, key[0], f"only a smaller lie can pass: {now[key]['text']}")
