"""Fills the tables of the signal checks, and derives their margins from what was observed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from iceman_edge.checks import checksum
from iceman_edge.checks.check import MOST, Tables
from iceman_edge.checks.length import has_one_length
from iceman_edge.checks.signals.following import DISSENT_PER_PATIENCE
from iceman_edge.checks.signals.records import MAX_READING, MAX_RUN, OFF, ZERO_OFFSET
from iceman_edge.checks.traffic import Draft, Traffic, firsts
from iceman_edge.frames import SECOND, UNTIMED_SPACING
from iceman_edge.signals import learning
from iceman_edge.signals.candidates import Term
from iceman_edge.signals.learning import Found, Witnessed
from iceman_edge.signals.sample import Key
from iceman_edge.signals.sampling import sample_of
from iceman_edge.signals.secrets import are_secret
from iceman_edge.signals.series import NO_VALUE, Series
from iceman_edge.signals.streams import Traffic as MessageTraffic
from iceman_edge.signals.streams import streams_of

_BREAK = 2 * SECOND  # put between stretches, on the clock that runs through all of them
_PATIENCE, _LEAST_PATIENCE = 600_000, 3  # microseconds, and frames
_FRESH_PERIODS, _FRESH_TIME = 4, 100_000  # a witness that is silent for both has stopped
_BRIEF = 5 * SECOND  # a signal that was unavailable for longer may stay so
_PRODUCT_BITS = 12  # of the largest product in training, which leaves room for 16 times that
# Each margin is a multiple of the worst that was observed, and a share of the signal's range.
_STEP_TIMES, _STEP_SHARE = 2, 0.12
_ERROR_TIMES, _ERROR_SHARE = 1.5, 0.08
_UNANSWERED_TIMES, _UNANSWERED_SHARE = 2, 0.08


def learn(tables: Draft, traffic: Traffic) -> None:
    streams = [stream for message in _messages(tables, traffic) for stream in streams_of(message)]
    found = learning.learn(streams)
    witnessed = [r for signal in found for r in signal.relations]
    followed = sorted(
        {*learning.related_rows(found), *(r for r, f in enumerate(found) if not f.rate)}
    )
    owners = np.array([f.series.stream.message for f in found], np.intp)
    for table, first, rows in (
        ("fields", "first_field", ...),
        ("signals", "first_signal", followed),
    ):
        tables.messages[table] = np.bincount(owners[rows], minlength=len(tables.messages))
        tables.messages[first] = firsts(tables.messages[table])

    for record, signal in zip(tables.create("fields", len(found)), found, strict=True):
        declared = traffic.messages[signal.series.stream.message].declared
        _fill_field(record, signal, declared.signals if declared else ())
    for record, row in zip(tables.create("signals", len(followed)), followed, strict=True):
        record["field"] = row
        _fill_signal(record, found[row])
    tables.signals["first_relation"] = firsts(tables.signals["relations"])
    places = {row: place for place, row in enumerate(followed)}
    terms = iter(tables.create("terms", sum(len(r.relation.gains) for r in witnessed)))
    for record, one in zip(tables.create("relations", len(witnessed)), witnessed, strict=True):
        form, target = one.relation.form, found[one.relation.form.target.signal].series
        _fill_relation(record, one, target, places)
        for parts in zip(form.terms, one.relation.gains, one.course.largest_terms, strict=True):
            _fill_term(next(terms), *parts, places)
        for witness in form.witnesses:
            fresh = _FRESH_PERIODS * found[witness].series.track.period + _FRESH_TIME
            tables.signals["credit"][places[witness]] += fresh // target.track.period + 1
    tables.relations["first_term"] = firsts(tables.relations["terms"])
    tables.signals["credit"] = np.minimum(tables.signals["credit"], MAX_READING)
    if traffic.earlier is not None:
        secret, keys = are_secret(found), _keys(tables)
        tables.signals["sampled"] = [not secret[row] for row in followed]
        tables.sample = [(keys[at], track) for at, track in sample_of(streams, found, secret)]


def _keys(tables: Draft) -> list[Key]:
    return list(tables.messages[["channel", "extended", "id"]].tolist())


def _messages(tables: Draft, traffic: Traffic) -> Iterator[MessageTraffic]:
    """Each message of one length, on a clock that counts frames where there are no times."""
    ticks = np.ediff1d(traffic.frames.time, to_begin=0)
    ticks[np.repeat(~traffic.timed, np.diff(traffic.starts))] = UNTIMED_SPACING
    ticks[traffic.starts[:-1]] = _BREAK
    earlier = defaultdict(list)
    for key, track in traffic.earlier or ():
        earlier[key].append(track)
    tracks = [track for own in earlier.values() for track in own]
    ticks[0] += max((track.clock[-1] for track in tracks), default=0)
    stretches = max((int(track.stretch[-1]) + 1 for track in tracks), default=0)
    clock = np.maximum.accumulate(np.cumsum(ticks, out=ticks), out=ticks)
    for index, (key, sent) in enumerate(zip(_keys(tables), traffic.messages, strict=True)):
        message = tables.messages[index]
        if has_one_length(message) and (sent.length == sent.data.shape[1]).all():
            yield MessageTraffic(
                index,
                clock[sent.rows],
                sent.stretch + stretches,
                sent.data,
                reserved_bits(message),
                (int(message["mux_byte"]), int(message["mux_mask"])),
                sent.declared.signals if sent.declared else (),
                tuple(earlier[key]),
            )


def reserved_bits(message: np.void) -> np.ndarray:
    """For each byte, the bits of the counter and the checksum."""
    masks = np.zeros(message["width"], np.uint8)
    if message["counter_mask"]:
        masks[message["counter_byte"]] = message["counter_mask"] << message["counter_shift"]
    nibble = message["checksum"] in checksum.kinds.NIBBLE_KINDS
    for byte in checksum.bytes_of(message["checksum"], message["checksum_byte"]):
        masks[byte] |= 0x0F << message["checksum_shift"] if nibble else 0xFF
    return masks


def _fill_field(record: np.void, found: Found, declared: Sequence[object]) -> None:
    series, field = found.series, found.series.field
    record["lowest_bit"], record["width"] = field.bits[0], len(field.bits)
    record["spare"], record["signed"] = len(field.spare), field.signed
    record["big_endian"] = field.big_endian
    record["page"], record["page_mask"] = series.track.page, series.track.page_mask
    record["declared"] = 1 + declared.index(series.declared) if series.declared else 0
    record["rate_lack"], record["range_lack"] = found.rate, found.range
    record["frozen_lack"], record["agreement_lack"] = found.frozen, found.agreement


def _fill_signal(record: np.void, found: Found) -> None:
    series, bits = found.series, found.series.bits
    spanned = list(dict.fromkeys(bit >> 3 for bit in bits))
    record["low_byte"], record["middle_byte"], record["high_byte"] = (spanned + 2 * spanned[-1:])[
        :3
    ]
    record["shift"], record["mask"] = bits[0] & 7, (1 << len(bits)) - 1
    record["dropped"] = series.field.bits.index(bits[0])
    for name in ("page", "page_mask", "period"):
        record[name] = getattr(series.track, name)
    for name in ("bias", "zero", "low", "high", "usual_span", "largest_step"):
        record[name] = getattr(series, name)
    if series.unavailable != NO_VALUE:
        for name in ("unavailable", "longest_unavailable", "lapses"):
            record[name] = getattr(series, name)
    record["relations"] = len(found.relations)
    record["lag"] = found.relations[0].relation.form.lag if found.relations else 0


def _fill_relation(record: np.void, one: Witnessed, target: Series, places: dict[int, int]) -> None:
    form, course = one.relation.form, one.course
    origin = 0 if form.target.magnitude else target.zero
    if gate := form.gate:
        record["gated"], record["gate"] = 1, places[gate.signal]
        record["gate_reading"] = gate.reading
    record["magnitude"], record["terms"] = form.target.magnitude, len(form.terms)
    record["offset"] = np.clip(
        round(one.relation.offset + origin) + ZERO_OFFSET, 0, 2 * ZERO_OFFSET
    )
    for name in ("low", "high", "rest"):
        record[name] = np.clip(round(getattr(course, name) + origin), 0, MAX_READING)
    for name in ("error", "unanswered"):
        record[name] = min(round(getattr(course, name)), MAX_READING)
    record["spread"] = 0 if one.agreement else 16 * one.relation.spread
    record["agreement_lack"], record["frozen_lack"] = one.agreement, one.frozen


def _fill_term(
    record: np.void, term: Term, gain: float, largest: float, places: dict[int, int]
) -> None:
    record["first"], record["first_magnitude"] = places[term[0].signal], term[0].magnitude
    if len(term) > 1:
        record["second"], record["second_magnitude"] = places[term[1].signal], term[1].magnitude
        record["product"] = 1
        record["product_shift"] = max(int(largest).bit_length() - _PRODUCT_BITS, 0)
    size = abs(gain) * 2.0 ** record["product_shift"]
    record["gain_shift"] = np.clip(15 - np.frexp(size)[1], 0, 31)
    record["gain"] = min(round(size * 2.0 ** record["gain_shift"]), MAX_READING)
    record["negative"] = gain < 0


def derive(tables: Tables) -> None:
    signals, relations = tables.signals, tables.relations
    fields, period = tables.fields[signals["field"]], np.maximum(signals["period"], 1)
    span = np.maximum(signals["high"] - signals["low"], 1)
    signals["scale"] = ((MOST - 1) << 16) // span
    signals["period_shift"] = np.frexp(period)[1] - 1
    rated = fields["rate_lack"] == 0
    signals["slope"] = rated * np.clip(_STEP_TIMES * signals["largest_step"], 1, MAX_READING)
    signals["step"] = rated * _STEP_SHARE * span
    signals["margin"] = (fields["range_lack"] == 0) * span
    longest = signals["longest_unavailable"].astype(np.int64)
    run = np.where(longest * period < _BRIEF, np.minimum(4 * longest + 4, MAX_RUN - 1), MAX_RUN)
    signals["unavailable_run"] = run * (longest > 0)
    patience = np.clip(np.round(_PATIENCE / period), _LEAST_PATIENCE, MAX_RUN)
    signals["patience"] = patience
    signals["time_scale"] = np.ceil(
        ((MOST - 1) << 12) / ((DISSENT_PER_PATIENCE / 2 - 1) * patience)
    )

    usual, whole = (np.repeat(x, signals["relations"]) for x in (signals["usual_span"], span))
    loose = relations["agreement_lack"] > 0
    # A reading of 1 more is rounding, except in a flag, where it is all that there can be.
    band = _ERROR_TIMES * relations["error"] + _ERROR_SHARE * usual + (whole > 1)
    frozen = _UNANSWERED_TIMES * relations["unanswered"] + _UNANSWERED_SHARE * whole * (1 + loose)
    relations["band"] = np.where(loose, OFF, np.minimum(band, OFF))
    relations["frozen_band"] = np.where(relations["frozen_lack"], OFF, np.minimum(frozen + 1, OFF))


def is_valid(tables: Tables) -> bool:
    signals, messages = tables.signals, tables.messages
    widths = np.repeat(messages["width"], messages["signals"])
    owners = np.repeat(messages, messages["signals"])
    own_fields = signals["field"] - owners["first_field"]
    witnesses = (tables.relations["gate"], tables.terms["first"], tables.terms["second"])
    span = signals["high"].astype(np.int64) - signals["low"]
    return bool(
        all((signals[byte] < widths).all() for byte in ("low_byte", "middle_byte", "high_byte"))
        and all((witness < len(signals)).all() for witness in witnesses)
        and ((own_fields >= 0) & (own_fields < owners["fields"])).all()
        and ((span >= 0) & (span * signals["scale"] <= MOST << 16)).all()
        and (tables.relations["terms"] > 0).all()
        and _lie_within(tables.fields, np.repeat(messages["width"], messages["fields"]))
        and (signals["dropped"] < tables.fields["width"][signals["field"]]).all()
    )


def _lie_within(fields: np.ndarray, widths: np.ndarray) -> bool:
    first = fields["lowest_bit"] >> 3
    further = (fields["lowest_bit"] % 8 + fields["width"] + fields["spare"] - 1) >> 3
    last = first + np.where(fields["big_endian"], -further, further)
    return bool(((fields["width"] > 0) & (last >= 0) & (np.maximum(first, last) < widths)).all())
