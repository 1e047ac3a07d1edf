"""Trees as a string of bytes, at under three a split. core/packed.c.j2 describes the format."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from iceman_edge.codegen.ctext import Array, Records
from iceman_edge.codegen.graph import Graph

# Exits of a split. Those from 2 up to COMMON are distances.
STORED_FIRST, STORED_SECOND = 0, 1
COMMON, VALUE, FAR = 0xD0, 0xE0, 0xF0

_MAX_FORMS = 256
_MAX_COMMON = VALUE - COMMON
_HEAD = 2  # bytes of a split before what it stores: its form, and the low byte of its threshold
_FORM_BYTES = 4


class Form(NamedTuple):
    feature: int
    high: int
    left: int
    right: int

    def general(self) -> "Form":
        """The form that serves any split on the same range of the same feature."""
        return self._replace(left=STORED_FIRST, right=STORED_SECOND)


@dataclass(frozen=True)
class Packed:
    stream: Array
    forms: Records
    common: Array
    starts: Array
    end: int
    word_bytes: int

    @property
    def size(self) -> int:
        return self.stream.size + self.forms.size + self.common.size + self.starts.size


def pack(graph: Graph, roots: Sequence[int]) -> Packed | None:
    """None if the thresholds are spread too widely for one byte to name a form."""
    uses = graph.uses(roots)
    splits = [graph.nodes[at] for at, count in enumerate(uses) if count and graph.splits[at]]
    forms = {Form(node.feature, node.number >> 8, 0, 0).general() for node in splits}
    if len(forms) > _MAX_FORMS:
        return None
    common = [value for value, _ in graph.leaves(roots).most_common(_MAX_COMMON)]
    # No split takes more than 12 bytes, which bounds every distance.
    largest = max(12 * sum(graph.splits[root] for root in roots), *(graph.most[r] for r in roots))
    word_bytes = -(-largest.bit_length() // 8)

    def written(allowed: Collection[Form] | None) -> _Writer:
        writer = _Writer(graph, common, word_bytes, allowed)
        writer.write(roots)
        return writer

    # A form earns its place if it saves more than its own entry.
    gains = written(None).gains
    ranked = [form for form, gain in gains.most_common() if gain > _FORM_BYTES]
    forms.update(ranked[: _MAX_FORMS - len(forms)])
    return written(forms).packed()


class _Writer:
    """Writes children first and reverses the whole, so that every distance is known and forward.

    A place is the number of bytes from the start of a split to the end of the stream.
    """

    def __init__(
        self, graph: Graph, common: list[int], word_bytes: int, allowed: Collection[Form] | None
    ) -> None:
        self.graph, self.common, self.word_bytes, self.allowed = graph, common, word_bytes, allowed
        self.backwards = bytearray()
        self.forms: dict[Form, int] = {}
        self.gains: Counter[Form] = Counter()
        self.shared: dict[int, int] = {}
        self.places: list[int] = []

    def write(self, roots: Sequence[int]) -> None:
        nodes, splits = self.graph.nodes, self.graph.splits
        # Each entry is a node and, once its children are written, where the bytes below it began.
        pending: list[tuple[int, int | None]] = [(root, None) for root in reversed(roots)]
        while pending:
            at, began = pending.pop()
            if not splits[at]:
                self.places.append(0)
                continue
            # The smaller child lies next to its parent, which keeps the way to the other short.
            near, far = sorted(nodes[at][2:], key=splits.__getitem__)
            if at in self.shared:
                self.places.append(self.shared[at])
            elif began is None:
                pending += [(at, len(self.backwards)), (near, None), (far, None)]
            else:
                self._split(at, {near: self.places.pop(), far: self.places.pop()})
                self.places.append(len(self.backwards))
                if len(self.backwards) - began > 1 + self.word_bytes:
                    self.shared[at] = len(self.backwards)

    def _split(self, at: int, places: dict[int, int]) -> None:
        node = self.graph.nodes[at]
        children = [(child, len(self.backwards) - places[child]) for child in node[2:]]
        # The exit over a child of any but the smallest size varies too much to be worth a form.
        varied = [self.graph.splits[child] > 0 and gap > _HEAD for child, gap in children]
        for stored in (varied, [False, True], [True, False], [True, True]):
            exits, tail = self._exits(children, stored)
            form = Form(node.feature, node.number >> 8, *exits)
            if self.allowed is None or form in self.allowed:
                break
        self.gains[form] += stored.count(False)
        # Only the trial run, whose bytes are thrown away, can have too many forms.
        number = self.forms.setdefault(form, len(self.forms)) % _MAX_FORMS
        self.backwards += (bytes([number, node.number & 0xFF]) + tail)[::-1]

    def _exits(
        self, children: list[tuple[int, int]], stored: list[bool]
    ) -> tuple[list[int], bytes]:
        """The exits for the form, and the bytes that follow the head."""
        nodes, splits = self.graph.nodes, self.graph.splits
        longest = _HEAD + 2 + self.word_bytes
        worded = [
            gap + longest >= COMMON if splits[child] else nodes[child].number not in self.common
            for child, gap in children
        ]
        size = _HEAD + sum(stored) + sum(worded) * self.word_bytes
        exits, codes, words = [], bytearray(), b""
        for (child, gap), has_word, is_stored in zip(children, worded, stored, strict=True):
            number = gap + size if splits[child] else nodes[child].number
            if has_word:
                code = (FAR if splits[child] else VALUE) + _HEAD + sum(stored) + len(words)
                words += number.to_bytes(self.word_bytes, "big")
            else:
                code = number if splits[child] else COMMON + self.common.index(number)
            exits.append(STORED_FIRST + len(codes) if is_stored else code)
            codes += bytes([code] * is_stored)
        return exits, bytes(codes) + words

    def packed(self) -> Packed:
        # With the padding, no read leaves a table whatever the stream holds.
        padding = bytes(15 + self.word_bytes)
        forms = [*self.forms, *[Form(0, 0, COMMON, COMMON)] * (_MAX_FORMS - len(self.forms))]
        return Packed(
            Array(list(self.backwards[::-1] + padding)),
            Records.of_rows(Form._fields, forms),
            Array(self.common + [0] * (_MAX_COMMON - len(self.common))),
            Array([len(self.backwards) - place for place in self.places]),
            len(self.backwards),
            self.word_bytes,
        )
