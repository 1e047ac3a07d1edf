"""The deployable detector."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iceman_edge.budgets.budget import Budget
from iceman_edge.checks import sessions
from iceman_edge.detector import container
from iceman_edge.detector.features import KINDS, Data, Features
from iceman_edge.detector.migration import migrated
from iceman_edge.detector.monitor import Monitor
from iceman_edge.ensemble.tables import require
from iceman_edge.errors import InputError
from iceman_edge.files import StrPath, atomic_write
from iceman_edge.frames import Frames
from iceman_edge.regions.grader import Grader


@dataclass(frozen=True, eq=False)
class Detector:
    """Features, and the ensemble and regions that grade them.

    `budget` is the one that it was hardened for. `report` is what training measured, as JSON.
    """

    features: Features
    grader: Grader
    budget: Budget = field(default_factory=Budget)
    report: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(len(self.features.names) == self.grader.n_features, "features and trees differ")
        require(isinstance(self.report, dict), "the report is not an object")

    @property
    def channels(self) -> tuple[str, ...]:
        return self.features.channels

    @cached_property
    def format(self) -> int:
        """The version of the file that it was loaded from, or else the current one."""
        return container.VERSION

    @cached_property
    def hash(self) -> str:
        """The SHA-256 digest that ends its file, in hexadecimal."""
        return container.digest_of(self._content())

    def score(self, data: Data) -> NDArray[np.uint8]:
        """The level of each frame or flow, taking the capture as a whole. Error frames get 0."""
        if isinstance(data, Frames):
            return self.monitor().levels(data)
        return self.grader.levels(self.features.rows(self.features.fitted(data)))

    def monitor(self, channel_map: Mapping[str, str] | None = None) -> Monitor:
        """A new run over a stream of frames. See `ChannelMatcher` for `channel_map`."""
        return Monitor(self.features, self.grader, channel_map)

    def require_workshop_mode(self) -> None:
        profile = self.features.profile
        if not (profile and sessions.is_used(profile.tables)):
            raise InputError("workshop mode needs the bus features, trained by this version")

    def save(self, path: StrPath) -> None:
        content = self._content()
        with atomic_write(path) as stream:
            stream.write(content)

    def _content(self) -> bytes:
        arrays, texts = self.features.saved()
        described = {
            "features": {"kind": self.features.kind, "names": self.features.names, **texts},
            "budget": self.budget.as_dict(),
            "report": self.report,
        }
        return container.pack(described, {**arrays, **self.grader.arrays()})

    @classmethod
    def load(cls, path: StrPath) -> "Detector":
        """Read a file, and check all that the kernels rely on."""
        content = container.read(path)
        try:
            texts, arrays = migrated(container.version_of(content), *container.unpack(content))
            features = KINDS[texts["features"]["kind"]].restore(arrays, texts["features"])
            budget = Budget.from_dict(texts["budget"])
            grader, stored = Grader.from_arrays(arrays), tuple(texts["features"]["names"])
            if stored != features.names:
                grader = grader.placed([*map(features.names.index, stored)], len(features.names))
            detector = cls(features, grader, budget, texts["report"])
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            OverflowError,
            RecursionError,
        ) as error:
            raise InputError(f"{path}: the detector file is not valid: {error}") from error
        vars(detector).update(
            hash=container.digest_of(content), format=container.version_of(content)
        )
        return detector
