"""Why a frame was flagged, in the user's terms."""

import numpy as np

from iceman_edge.checks import signs as s
from iceman_edge.frames import EXTENDED, FD_BYTES, REMOTE, Frames, format_id
from iceman_edge.profile.profile import Profile
from iceman_edge.profile.tables import NO_MESSAGE

_MOST_NAMED = 4

Fields = dict[str, int]


def subject(profile: Profile, index: int) -> str:
    """A message as the user knows it: 0x316 EMS1."""
    message = profile.tables.messages[index]
    return f"{format_id(message['id'], message['extended'])} {profile.names[index]}".rstrip()


def duration(microseconds: int) -> str:
    if microseconds >= 999_500:
        return f"{microseconds / 1e6:,.1f} s"
    return f"{float(f'{microseconds / 1e3:.3g}'):g} ms"


def silence_reason(profile: Profile, index: int, pause: int) -> str:
    period = duration(profile.tables.messages[index]["period"])
    return f"{subject(profile, index)} sent nothing for {duration(pause)}, expected every {period}"


def _fields(record: np.record) -> Fields:
    """As plain numbers: an alert waits for its reason, and NumPy is slow on a few values."""
    return dict(zip(record.dtype.names or (), record.item(), strict=True))


def frame_reason(profile: Profile, index: int, frame: Frames, row: np.ndarray, gap: int) -> str:
    """`frame` is a batch of one, `row` its signs, and `gap` the time since its ID's last frame."""
    signs, flags = row.tolist(), frame.flags.item()
    if index == NO_MESSAGE:
        crowd = ", in a burst of unknown IDs" if signs[s.CROWDING] else ""
        identifier = format_id(frame.id.item(), bool(flags & EXTENDED))
        return f"{identifier} is not an ID known on this bus{crowd}"
    message = _fields(profile.tables.messages[index])
    if signs[s.WRONG_LENGTH]:
        if flags & REMOTE:
            return f"{subject(profile, index)} came as a remote frame, which it never did before"
        return f"{subject(profile, index)} has {frame.length[0]} bytes, expected {message['width']}"
    payload = frame.data.tobytes().ljust(FD_BYTES, b"\0")
    findings = _timing(message, signs, gap) + _content(profile, index, message, payload, signs)
    return f"{subject(profile, index)} {'; '.join(findings) or 'resembles a known attack'}"


def _timing(message: Fields, signs: list[int], gap: int) -> list[str]:
    expected = ("" if message["cyclic"] else "at least ") + duration(message["period"])
    if signs[s.EARLY] or signs[s.AHEAD] == s.UNEXCUSED:
        return [f"arrived after {duration(gap)}, expected {expected}"]
    if signs[s.REPEAT]:
        return [f"repeats its last frame after {duration(gap)}, expected {expected}"]
    return ["came amid more frames than it is sent"] if signs[s.CROWDING] else []


def _content(
    profile: Profile, index: int, message: Fields, payload: bytes, signs: list[int]
) -> list[str]:
    tables, first = profile.tables, message["first_page"]
    own = [_fields(tables.pages[first + page]) for page in range(message["pages"])]
    selected = payload[message["mux_byte"]] & message["mux_mask"]
    page = next((page for page in own[1:] if page["mux_value"] == selected), own[0])
    findings = []
    if signs[s.STRANGE_BYTES] or signs[s.WILD_BYTES]:
        rules = tables.rules[page["first_rule"] : page["first_rule"] + message["width"]].tolist()
        novel = [
            b
            for b, (low, high, mask, bits, *_) in enumerate(rules)
            if not low <= payload[b] <= high or payload[b] & mask != bits
        ]
        findings.append(
            f"jumped to values never seen in {_places(profile, index, selected, novel)}"
        )
    elif signs[s.JUMPS]:
        findings.append("changed more at once than it ever did")
    if signs[s.WRONG_COUNTER]:
        findings.append(f"has a wrong counter in byte {message['counter_byte']}")
    if signs[s.WRONG_CHECKSUM]:
        findings.append(f"has a wrong checksum in byte {message['checksum_byte']}")
    if signs[s.OUT_OF_BOUNDS]:
        limits = tables.limits[page["first_limit"] :][: page["limits"]].tolist()
        broken = {b for b, mask, low, span in limits if (payload[b] - low) & mask > span}
        places = _places(profile, index, selected, sorted(broken))
        findings.append(f"is outside the DBC's bounds in {places}")
    return findings


def _places(profile: Profile, index: int, selected: int, places: list[int]) -> str:
    """Bytes, and the signals in them."""
    mask = int(profile.tables.messages[index]["mux_mask"])
    names = [
        signal.name
        for signal in profile.signals[index]
        if any(map(signal.covers, places))
        and (not signal.mux_values or not mask or selected // (mask & -mask) in signal.mux_values)
    ]
    text = f"byte{'s' * (len(places) > 1)} {', '.join(map(str, places))}"
    more = ", ..." * (len(names) > _MOST_NAMED)
    return f"{text} ({', '.join(names[:_MOST_NAMED])}{more})" if names else text
