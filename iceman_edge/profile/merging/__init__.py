"""Adds clean traffic to a profile, without the traffic that it was learned from.

Each check learns from the new traffic as it does in training. Before the next one does, what it
observed is merged with the old observations, and what it found gives way to the old structure.
Signals alone are found anew, in the new traffic and the old profile's sample together.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

from iceman_edge.checks import signals
from iceman_edge.checks.registry import CHECKS
from iceman_edge.checks.traffic import Traffic
from iceman_edge.dbc.database import Declared
from iceman_edge.frames import Frames
from iceman_edge.profile.keys import message_keys
from iceman_edge.profile.learning import begin, derive_margins, tables_of
from iceman_edge.profile.merging import structure
from iceman_edge.profile.merging.carrying import carry_over
from iceman_edge.profile.merging.dropping import Alarms, unusual, without_broken
from iceman_edge.profile.merging.merger import Merger
from iceman_edge.profile.merging.pool import Pool
from iceman_edge.profile.profile import Profile
from iceman_edge.signals import sample


def can_be_extended(profile: Profile) -> bool:
    """The first format of the file kept the margins, and not what they were derived from."""
    return bool(profile.tables.messages["frames"].any())


def learns_signals(profile: Profile) -> bool:
    """Without a sample, nothing could speak for the old signals in a new search."""
    return bool(len(profile.sample) or not len(profile.tables.signals))


def without_sample(profile: Profile) -> Profile:
    return replace(profile, sample=sample.NONE)


def extended(old: Profile, captures: Sequence[Frames], alarms: Alarms = unusual) -> Profile:
    """Without its policy. The captures are clean, and number their channels as the profile does.

    A check of a counter, a signal or calm bits is dropped if it still `alarms` on them.
    """
    known = old.tables.messages
    widths = dict(zip(message_keys(known).tolist(), known["width"].tolist(), strict=True))
    draft, traffic = begin(captures, widths=widths)
    traffic = replace(traffic, earlier=sample.unpack(old.sample))
    merger = Merger(old.tables, draft, traffic)
    origins = merger.origin("messages").tolist()
    _declare(traffic, old, origins)
    for check in CHECKS:
        if check is signals.CHECK:
            _renew_signals(merger, old)
        elif check.learn or check.refine or check.derive:
            merger.learn(check)
            structure.RECONCILERS.get(check.name, Merger.keep)(merger, check)
            merger.merge(check)
    derive_margins(draft)
    for check in CHECKS:
        merger.refine(check)
    derive_margins(draft)
    profile = Profile(
        tables_of(draft),
        old.channels,
        tuple(old.names[at] if at >= 0 else "" for at in origins),
        tuple(old.signals[at] if at >= 0 else () for at in origins),
        sample=sample.pack(draft.sample),
    )
    # The trees know nothing of a check that is younger than they are.
    checks = {name: check for name, check in profile.checks.items() if name in old.checks}
    captures = [replace(frames, data=frames.payload(profile.width)) for frames in captures]
    profile = without_broken(replace(profile, checks=checks), captures, alarms)
    # Old and new parts must fit as a file's do, since the kernels check no bounds.
    Profile.restore(profile.arrays(), _as_stored(profile))
    return profile


def _renew_signals(merger: Merger, old: Profile) -> None:
    known = Pool.of(old.tables, merger.places)
    if learns_signals(old):
        merger.learn(signals.CHECK)
        carry_over(merger.draft, known)
    else:
        known.install(merger.draft)


def _declare(traffic: Traffic, old: Profile, origins: list[int]) -> None:
    """What the profile remembers of its DBC."""
    for index, at in enumerate(origins):
        if at >= 0 and old.names[at]:
            message = old.tables.messages[at]
            j1939 = message["extended"] & old.tables.channels["is_j1939"][message["channel"]]
            declared = Declared(
                old.names[at],
                int(message["id"]),
                bool(message["extended"]),
                bool(j1939),
                length=int(message["width"]),
                period=int(message["period"] * message["cyclic"]),
                signals=old.signals[at],
                multiplexer=(0, 0),
                limits=(),
            )
            traffic.messages[index] = traffic.messages[index]._replace(declared=declared)


def _as_stored(profile: Profile) -> dict:
    return json.loads(json.dumps(profile.texts()))
