"""What a reader met in a file, and did not turn into frames."""

from collections import Counter

CUT = "a line that is cut short was passed over"
LOST = "the logger says that it lost frames"
UNKNOWN = "a record of an unknown kind was passed over"


class Omissions:
    """Counts each kind of omission, and keeps its first example. `damaged` counts damage."""

    def __init__(self) -> None:
        self.damaged = 0
        self._first_damage = ""
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def add(self, kind: str, example: str) -> None:
        self._counts[kind] += 1
        self._examples.setdefault(kind, example)

    def add_damage(self, example: str) -> None:
        self.damaged += 1
        self._first_damage = self._first_damage or example

    def notes(self) -> list[str]:
        """A sentence for each kind, without its full stop."""
        notes = [
            f"{kind} ({self._examples[kind]}{f'; {count:,} in all' * (count > 1)})"
            for kind, count in self._counts.items()
        ]
        if self.damaged:
            count = f"{self.damaged:,} damaged " + (
                "records were" if self.damaged > 1 else "record was"
            )
            notes.append(f"{count} skipped, starting at {self._first_damage}")
        return notes
