"""Which names may be unassigned, on the paths through a user's function traced so far."""

from typing import NamedTuple

END = "$end"
"""Never assigned, so it is among the names of any path that exists."""


class Paths(NamedTuple):
    """Unassigned names on the paths that still run, and on those that have left the loop's body."""

    running: frozenset[str] = frozenset()
    continued: frozenset[str] = frozenset()
    broken: frozenset[str] = frozenset()

    def joined(self, other: "Paths") -> "Paths":
        return Paths(*(mine | theirs for mine, theirs in zip(self, other, strict=True)))

    def assigning(self, names: tuple[str, ...]) -> "Paths":
        return self._replace(running=self.running.difference(names))

    def stopping(self) -> "Paths":
        return self._replace(running=frozenset())

    def continuing(self) -> "Paths":
        return Paths(frozenset(), self.continued | self.running, self.broken)

    def breaking(self) -> "Paths":
        return Paths(frozenset(), self.continued, self.broken | self.running)

    def repeating(self) -> "Paths":
        return Paths(self.running | self.continued, frozenset(), self.broken)
