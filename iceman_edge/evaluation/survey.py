"""What a report or an explanation needs of a capture, gathered in bounded memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise, zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iceman_edge.alerts.faults import losses
from iceman_edge.alerts.incidents import FRAMES, Incident
from iceman_edge.alerts.listing import Listing, Recurrence
from iceman_edge.detector import channels
from iceman_edge.detector.detector import Detector
from iceman_edge.detector.monitor import Update
from iceman_edge.ensemble.tables import Ints
from iceman_edge.evaluation.cases import Case, RowStream
from iceman_edge.flows.table import FlowTable
from iceman_edge.frames import ERROR, Frames
from iceman_edge.levels import BENIGN, NAMES, is_urgent
from iceman_edge.reports.timeline import SILENCE, Timeline, TimelineBuilder

BACKGROUND_ROWS = 100
EXPLAINED_ROWS = 500
INCIDENTS_KEPT = 200

_BATCH = 1 << 16


@dataclass(frozen=True, eq=False)
class Sample:
    """Of the `total` rows offered, the `size` that drew the lowest lots."""

    size: int
    total: int
    lots: NDArray[np.float64]
    rows: Ints

    @classmethod
    def empty(cls, size: int, n_features: int) -> "Sample":
        return cls(size, 0, np.zeros(0), np.zeros((0, n_features), np.int32))

    def offered(self, lots: np.ndarray, rows: Ints, among: NDArray[np.bool_]) -> "Sample":
        limit = self.lots[-1] if len(self.lots) == self.size else np.inf
        at = np.flatnonzero((lots < limit) & among)
        return self._with(int(np.count_nonzero(among)), lots[at], rows[at])

    @classmethod
    def merged(cls, samples: Sequence["Sample"]) -> "Sample":
        """An even sample of all that they were offered.

        Every capture draws the same lots, so each sample gets new ones: the lowest of its total.
        """
        whole, random = cls.empty(samples[0].size, samples[0].rows.shape[1]), _seeded()
        for sample in samples:
            sums = random.exponential(size=len(sample.rows)).cumsum()
            lots = sums / (sums[-1:] + random.gamma(sample.total - len(sums) + 1))
            whole = whole._with(sample.total, random.permutation(lots), sample.rows)
        return whole

    def _with(self, total: int, lots: np.ndarray, rows: Ints) -> "Sample":
        lots, rows = np.append(self.lots, lots), np.concatenate([self.rows, rows])
        order = np.argsort(lots, kind="stable")[: self.size]
        return Sample(self.size, self.total + total, lots[order], rows[order])


def _seeded() -> np.random.Generator:
    return np.random.default_rng(0)


class Finding(NamedTuple):
    """An incident, its number as `scan` lists it, and the frame that opened it.

    With `recurrence`, it stands for all that were like it.
    """

    number: int
    incident: Incident
    case: Case | None
    recurrence: Recurrence | None = None


@dataclass(eq=False)
class Survey:
    """One capture or flow table. `notes` are shown with it, and so is the `error` that ended it.

    `findings` are the largest incidents, without those that repeat an earlier one. `cases` are the
    first flow at each level above benign. `urgent` counts the incidents of levels 1 and 2.
    """

    name: str
    timeline: Timeline
    benign: Sample
    flagged: Sample
    incidents: int
    urgent: int
    findings: list[Finding]
    cases: list[Case]
    notes: list[str] = field(default_factory=list)
    error: str | None = None

    @property
    def levels(self) -> list[int]:
        return self.timeline.traffic[:, :SILENCE].sum(axis=0).tolist()


class Collector:
    """Takes what a monitor takes and gives, batch by batch, and makes a `Survey` of it.

    The frame or flow at `position`, and the incident with the number `incident`, are kept whatever
    else is: as `wanted_case` and `wanted_finding`.
    """

    def __init__(
        self,
        detector: Detector,
        name: str,
        channel_map: Mapping[str, str] | None = None,
        *,
        position: int = 0,
        incident: int = 0,
        workshop: bool = False,
    ) -> None:
        self._name, self._features, self._given = name, detector.features, dict(channel_map or {})
        self._stream = RowStream(detector.features, channel_map, workshop)
        self._timeline, self._random = TimelineBuilder(), _seeded()
        self._benign = Sample.empty(BACKGROUND_ROWS, detector.grader.n_features)
        self._flagged = Sample.empty(EXPLAINED_ROWS, detector.grader.n_features)
        # Until `finish`, findings are numbered in the order in which they opened.
        self._open: dict[int, Finding] = {}
        self._closed: list[Finding] = []
        self._listing = Listing()
        self._earliest: list[Finding] = []  # as many as it takes to find the wanted one
        self._cases: list[Case] = []
        self._count = self._urgent = 0
        self._position, self._incident = position, incident
        self.wanted_case: Case | None = None
        self.wanted_finding: Finding | None = None

    def add(self, frames: Frames, update: Update) -> None:
        """A batch, and what `Monitor.process` made of it."""
        levels, errors = update.levels, frames.flags & ERROR != 0
        watched = channels.watched(frames.channels, self._given)
        cuts, cases = [], {}
        if errors.any():
            cuts = losses(frames, watched)
            frames, levels = frames[~errors], levels[~errors]
        if len(frames):
            self._timeline.add(frames, levels, update.opened)
        if len(frames) or cuts:
            positions = {i.position for i in update.opened if i.kind == FRAMES} | {self._position}
            cases = self._measure(frames, levels, watched, cuts, positions)
            self.wanted_case = cases.get(self._position, self.wanted_case)
        for incident in update.opened:
            case = cases[incident.position] if incident.kind == FRAMES else None
            self._open[id(incident)] = Finding(self._listing.open(incident), incident, case)
            self._urgent += is_urgent(incident.level)
        self._close(update.closed)

    def add_flows(self, table: FlowTable, levels: NDArray[np.uint8]) -> None:
        """A whole table, and its levels."""
        table = self._features.fitted(table)
        rows = self._features.rows(table)
        self._timeline.add_rows(levels)
        self._sample(rows, levels)

        def case(at: int) -> Case:
            return Case(at + 1, int(levels[at]), rows[at].copy(), table[np.array([at])])

        found, firsts = np.unique(levels, return_index=True)
        self._cases = [case(int(at)) for at in firsts[found != BENIGN]]
        if 0 < self._position <= len(table):
            self.wanted_case = case(self._position - 1)

    def finish(self, closing: Update | None = None) -> Survey:
        """`closing` is what `Monitor.finish` returned."""
        self._close(closing.closed if closing else [])
        self._stream.finish()
        timeline = self._timeline.finish(self._name)
        numbers = self._listing.numbers()

        def numbered(finding: Finding) -> Finding:
            return finding._replace(number=numbers[finding.number])

        if 0 < self._incident <= len(self._earliest):
            self.wanted_finding = numbered(sorted(self._earliest, key=_order)[self._incident - 1])
        findings = sorted(map(numbered, representative(self._closed, INCIDENTS_KEPT)))
        samples = (self._benign, self._flagged)
        counts = (len(numbers), self._urgent)
        return Survey(self._name, timeline, *samples, *counts, findings, self._cases)

    def _measure(
        self,
        frames: Frames,
        levels: NDArray[np.uint8],
        watched: NDArray[np.bool_],
        cuts: list[int],
        wanted: set[int],
    ) -> dict[int, Case]:
        """Sample the rows, and return the cases at the wanted positions. `cuts` are losses."""
        positions = self._count + np.arange(1, len(frames) + 1)
        self._count += len(frames)
        if not watched.all():
            kept = watched[frames.channel]
            frames, levels, positions = frames[kept], levels[kept], positions[kept]
        cases: dict[int, Case] = {}
        for number, (start, stop) in enumerate(pairwise([0, *cuts, len(frames)])):
            if number:
                self._stream.reset()
            part = slice(start, stop)
            cases |= self._cases_of(frames[part], levels[part], positions[part], wanted)
        return cases

    def _cases_of(
        self, frames: Frames, levels: NDArray[np.uint8], positions: np.ndarray, wanted: set[int]
    ) -> dict[int, Case]:
        places = np.searchsorted(positions, sorted(wanted)).tolist()
        stops = {at for at in places if at < len(frames) and positions[at] in wanted}
        rows, pasts = self._stream.measure(frames, stops)
        self._sample(rows, levels)
        cases = (
            Case(
                int(positions[at]),
                int(levels[at]),
                rows[at].copy(),
                frames[np.array([at])],
                pasts.get(at),
            )
            for at in stops
        )
        return {case.position: case for case in cases}

    def _sample(self, rows: Ints, levels: NDArray[np.uint8]) -> None:
        lots = self._random.random(len(rows))
        self._benign = self._benign.offered(lots, rows, levels == BENIGN)
        self._flagged = self._flagged.offered(lots, rows, levels != BENIGN)

    def _close(self, incidents: list[Incident]) -> None:
        for incident in incidents:
            # An interrupt can fall between a monitor's batch and `add`.
            if finding := self._open.pop(id(incident), None):
                self._timeline.close(incident)
                recurrence = self._listing.close(incident, finding.number)
                if recurrence.times == 1:
                    self._closed.append(finding._replace(recurrence=recurrence))
                if self._incident:
                    self._earliest.append(finding)
        if len(self._earliest) > 2 * self._incident:
            self._earliest = sorted(self._earliest, key=_order)[: self._incident]
        if len(self._closed) > 2 * len(NAMES) * INCIDENTS_KEPT:
            self._closed = representative(self._closed, len(NAMES) * INCIDENTS_KEPT)


def representative(findings: Sequence[Finding], count: int) -> list[Finding]:
    """The largest incident of each level and of the other kinds, then the next of each, and so on.

    So a rare evasion attempt is never crowded out by a thousand attacks.
    """
    groups: list[list[Finding]] = [[] for _ in range(SILENCE + 1)]
    for finding in sorted(findings, key=_smallness):
        incident = finding.incident
        groups[incident.level if incident.kind == FRAMES else SILENCE].append(finding)
    return list(islice(filter(None, chain.from_iterable(zip_longest(*groups))), count))


def _smallness(finding: Finding) -> tuple[int, int, int]:
    incident, recurrence = finding.incident, finding.recurrence
    count = recurrence.count if recurrence else incident.count
    return -count, incident.start - incident.end, finding.number


def _order(finding: Finding) -> tuple[int, int]:
    return finding.incident.start, finding.number


def survey(
    detector: Detector,
    data: Frames | FlowTable,
    name: str,
    channel_map: Mapping[str, str] | None = None,
) -> Survey:
    """Score and survey data that is in memory."""
    collector = Collector(detector, name, channel_map)
    if isinstance(data, FlowTable):
        collector.add_flows(data, detector.score(data))
        return collector.finish()
    monitor = detector.monitor(channel_map)
    for start in range(0, len(data), _BATCH):
        batch = data[start : start + _BATCH]
        collector.add(batch, monitor.process(batch))
    return collector.finish(monitor.finish())
