"""Everything that the templates need to know of a detector, and what it will cost."""

from dataclasses import dataclass

from iceman_edge.codegen.answers import known_answers
from iceman_edge.codegen.ctext import round_up
from iceman_edge.codegen.grading import Grading
from iceman_edge.codegen.tracking import Tracking
from iceman_edge.detector.detector import Detector

# Bytes of code at -Os: the most that gcc or clang takes on Cortex-M0, Cortex-M4 or RV32IMC, rounded
# up. Tests hold the total above real builds.
_CODE = {"common": 3000, "packed": 400, "regions": 500}
_CODE_PER_FEATURE, _CODE_PER_FUNCTION, _CODE_PER_SPLIT, _CODE_PER_WIDE_NUMBER = 24, 8, 12, 6
_CODE_PER_COMPACT_SPLIT = 10  # in a large ensemble, whose leaves are numbered


@dataclass(frozen=True)
class Footprint:
    """`ram_bytes` is the size of the state, without the stack."""

    flash_bytes: int
    ram_bytes: int


class Library:
    SUSPECTS = 12  # flagged IDs that it remembers, to tell what is news

    def __init__(self, detector: Detector, real_time: bool = False) -> None:
        features = detector.features
        self.data_bytes = features.data_bytes
        self.bus = Tracking(features.profile) if features.profile else None
        limits = [features.domain(feature)[1] for feature in range(len(features.names))]
        self.grading = Grading(detector.grader, features.names, limits, real_time)
        self.answers = known_answers(detector)
        self.table_bytes = self.grading.table_bytes + self.answers.size
        self.common_state_bytes = 132 + 16 * self.SUSPECTS + 8 * len(detector.channels)
        self.state_bytes = self.common_state_bytes
        if self.bus:
            self.table_bytes += self.bus.table_bytes
            self.state_bytes = round_up(self.state_bytes + self.bus.state_bytes, 4)

    def footprint(self) -> Footprint:
        grading, branches = self.grading, self.grading.branches
        parts = {"packed": grading.packed, "regions": grading.regions}
        lines = [line for function in branches.functions for line in function]
        code = (
            _CODE["common"]
            + (self.bus.code_bytes if self.bus else 0)
            + sum(_CODE[name] for name, present in parts.items() if present)
            + _CODE_PER_FEATURE * len(grading.names)
            + _CODE_PER_FUNCTION * (len(branches.functions) + branches.count("call"))
            + (_CODE_PER_COMPACT_SPLIT if grading.leaves else _CODE_PER_SPLIT)
            * branches.count("if", "else if")
            + _CODE_PER_WIDE_NUMBER * sum(line.number > 255 for line in lines)
        )
        return Footprint(self.table_bytes + code, self.state_bytes)
