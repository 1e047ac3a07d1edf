"""What the gateway's tests share."""

import json
import time

from iceman_edge.alerts.dispatch import Sink
from iceman_edge.alerts.events import Alert, Health, Scored
from iceman_edge.ensemble.model import Ensemble
from iceman_edge.regions.grader import Grader

PATIENCE_SECONDS = 60


def any_of(features, count):
    """A grader that flags a row if any of these features is above zero."""
    return Grader(Ensemble.from_trees([(feature, 0, 0, 1) for feature in features], 0, count))


def until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return result


def json_lines(path):
    """The whole lines of a file that may be growing."""
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


class Recorder(Sink):
    """A sink, or an `emit`, that remembers."""

    name = "recorder"
    takes_frames = True

    def __init__(self):
        self.items = []
        self.write = self.write_frames = self.items.append

    def health(self, action=None):
        events = [item for item in self.items if isinstance(item, Health)]
        return [event for event in events if action in (None, event.action)]

    def actions(self):
        return [event.action for event in self.health()]

    def alerts(self, opened=True):
        return [item for item in self.items if isinstance(item, Alert) and item.opened == opened]

    def levels(self):
        batches = [item for item in self.items if isinstance(item, Scored)]
        return [level for batch in batches for level in batch.levels.tolist()]
