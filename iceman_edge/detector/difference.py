"""What one detector trusts or checks that another does not, and the reverse."""

from collections.abc import Iterator
from textwrap import wrap
from typing import Any, NamedTuple

import numpy as np

from iceman_edge.budgets.settings import EXTENDED_KEY
from iceman_edge.checks import permits, sessions
from iceman_edge.checks.registry import rows_of
from iceman_edge.checks.signals.catalogue import Followed
from iceman_edge.checks.wording import duration
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.summary import summarize
from iceman_edge.errors import InputError, printable
from iceman_edge.policy.policy import Policy
from iceman_edge.policy.wording import policy_lines
from iceman_edge.profile.profile import Profile

LOOSER, STRICTER, OTHER = "looser", "stricter", "other"
_HEADINGS = {
    LOOSER: "Newly trusted, or no longer checked",
    STRICTER: "No longer trusted, or newly checked",
    OTHER: "Other changes",
}
_OPPOSITE = {LOOSER: STRICTER, STRICTER: LOOSER, OTHER: OTHER}
_KINDS = ("id", "message", "ecu", "j1939", "standing")
_PLACE = ("start", "length", "byte_order", "page")
_MARGINS = ("no longer passes", "now passes")
_MANY, _WIDTH = 4, 100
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
        changes += _permissions(old.features.profile, new.features.profile)
        changes += _signal_habits(old.features.profile, new.features.profile)
        changes += _signals(before["signals"], after["signals"])
    return sorted(changes, key=lambda change: list(_HEADINGS).index(change.effect))


def format_differences(changes: list[Change], most: int | None = None) -> str:
    """`most` limits the lines under each heading."""
    sections = []
    for effect, heading in _HEADINGS.items():
        lines = list(map(printable, _lines([one for one in changes if one.effect == effect])))
        if most and len(lines) > most:
            lines[most:] = [f"  And {len(lines) - most:,} more lines, which `iceman diff` lists."]
        sections += ["\n".join([heading, *lines])] * bool(lines)
    return "\n\n".join(sections) or "They trust and check the same."


def _lines(changes: list[Change]) -> Iterator[str]:
    """What holds for many is said once. Margins come last, since they matter least."""
    subjects: dict[str, list[str]] = {}
    for change in sorted(changes, key=lambda one: one.text.startswith(_MARGINS)):
        subjects.setdefault(change.text, []).append(change.subject)
    for text, own in subjects.items():
        if len(own) < _MANY:
            yield from (f"  {subject}: {text}" for subject in own)
        else:
            yield f"  Each of these {len(own):,}: {text}"
            yield from wrap(
                ", ".join(own), _WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 4
            )


def _whole(
    old: Detector, new: Detector, before: dict[str, Any], after: dict[str, Any]
) -> Iterator[Change]:
    if before["budget"] != after["budget"]:
        was, now = (one.budget.describe(after["features"]) for one in (old, new))
        yield Change(OTHER, "Budget", f"{now}; was {was}")
    had, has = ((one["profile"] or {}).get("sample_bytes", 0) > 0 for one in (before, after))
    if had != has:
        yield Change(OTHER, "Sample", f"{'now' if has else 'no longer'} holds values of signals")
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
            # What a policy permits has lines of its own.
            if check not in (*now["checks_on"], permits.CHECK.name):
                yield Change(LOOSER, subject(now), f"{check} is off: {now['checks_off'][check]}")
        if gained := [
            check
            for check in now["checks_on"]
            if check not in (*was["checks_on"], permits.CHECK.name)
        ]:
            yield Change(STRICTER, subject(now), f"now checked: {', '.join(gained)}")
        for effect, one, other in ((LOOSER, 1, 0), (STRICTER, 0, 1)):
            ends = (profiles[one], pair[one]), (profiles[other], pair[other])
            if wider := list(_wider(*ends)):
                yield Change(effect, subject(now), f"{_MARGINS[one]} {'; '.join(wider)}")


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


def _permissions(old: Profile, new: Profile) -> Iterator[Change]:
    several = max(len(old.channels), len(new.channels)) > 1
    was, now = (_trusted(profile, several) | _decided(profile) for profile in (old, new))
    for (subject, text), effect in now.items():
        if (subject, text) not in was:
            yield Change(effect, subject, f"now {text}")
    for (subject, text), effect in was.items():
        if (subject, text) not in now:
            yield Change(_OPPOSITE[effect], subject, f"no longer {text}")


def _trusted(profile: Profile, several: bool) -> dict[tuple[str, str], str]:
    """The testers and the J1939 addresses."""
    tables, places = profile.tables, [f"{name} " * several for name in profile.channels]
    testers = [
        (places[tables.messages["channel"][at]] + profile.subject(at), "a tester that may read")
        for at in np.flatnonzero(tables.messages["role"] == sessions.TRUSTED).tolist()
    ]
    nodes = [
        (f"{places[at >> 8]}Address 0x{at & 0xFF:02X}", "a known J1939 sender")
        for at in np.flatnonzero(tables.senders["node"]).tolist()
    ]
    return dict.fromkeys(testers + nodes, LOOSER)


def _decided(profile: Profile) -> dict[tuple[str, str], str]:
    """Each table of the policy, and its effect. A rate for a known ID only adds a check."""
    if not profile.policy:
        return {}
    policy, messages = Policy.of(profile.policy), profile.tables.messages
    known = (messages["id"] + EXTENDED_KEY * messages["extended"].astype(int)).tolist()
    effects = []
    for rule in policy.messages:
        limits = rule.burst == 0 or (
            rule.interval and (isinstance(rule.message, str) or rule.message in known)
        )
        effects.append((OTHER if rule.off else STRICTER) if limits else LOOSER)
    effects += [LOOSER] * len(policy.ecus) + [OTHER] * bool(policy.standing)
    # In the order of the rules.
    tables = sorted(profile.policy.items(), key=lambda item: _KINDS.index(item[0].casefold()))
    lines = policy_lines(dict(tables))
    return {("Policy", line): effect for line, effect in zip(lines, effects, strict=False)}


def _signal_habits(old: Profile, new: Profile) -> Iterator[Change]:
    """Of signals whose range or rate both check."""

    def by_place(profile: Profile) -> dict[tuple[Any, ...], Followed]:
        signals = (Followed(profile, row) for row in range(len(profile.tables.signals)))
        return {(s.message, s.bits, s.signal.page): s for s in signals}

    before, old_number = by_place(old), {now: was for was, now in new.shared_with(old).tolist()}
    for (message, *place), now in by_place(new).items():
        if not (was := before.get((old_number.get(message), *place))):
            continue
        for effect, wide, narrow, steps in (
            (LOOSER, now.signal, was.signal, "now passes larger steps"),
            (STRICTER, was.signal, now.signal, "no longer passes such large steps"),
        ):
            if wide.margin > _NOTABLE * narrow.margin > 0:
                yield Change(effect, now.name, f"its range is now {now.usual}; was {was.usual}")
            if wide.slope + wide.step > _NOTABLE * (narrow.slope + narrow.step) > 0:
                yield Change(effect, now.name, steps)


def _signals(before: list[dict[str, Any]], after: list[dict[str, Any]]) -> Iterator[Change]:
    def guarantees(signals: list[dict[str, Any]]) -> dict[tuple[Any, ...], dict[str, Any]]:
        """The weakest of each signal that has one, by the signal's place."""
        return {
            _place(s): max(s["guarantees"], key=lambda g: g["widest_lie"])
            for s in signals
            if s["guarantees"]
        }

    kept = {(_place(s), check) for s in after for check in s["checks"]}
    whys = {_place(s): s["off"] for s in after}
    for signal in before:
        for check in signal["checks"]:
            # What becomes of agreement shows in the guarantee.
            if (_place(signal), check) not in kept and not (
                check == "agreement" and signal["guarantees"]
            ):
                why = whys.get(_place(signal), {}).get(check, "the signal is no longer known")
                yield Change(LOOSER, signal["name"], f"its {check} check is off: {why}")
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


def _place(signal: dict[str, Any]) -> tuple[Any, ...]:
    return signal["message"].split()[0], *(signal[key] for key in _PLACE)
