from types import FrameType
from typing import Any

from karray.loops.blueprint import Blueprint
from karray.loops.syntax import Source

MISSING: object
ROUTINES: dict[str, int]
observed: dict[Site, int]

class Call:
    def __init__(self, function: Any, operands: Any, result: Any, constants: Any) -> None: ...

class Program:
    blueprint: Blueprint
    statuses: dict[int, int]
    def __init__(
        self, plan: Blueprint, entry: int, words: bytes, slots: Any, kept: Any, needs_solitude: bool
    ) -> None: ...

class Site:
    source: Source
    filename: str
    number: int
    depth: int
    line: int
    last_line: int
    weight: int
    turn_cost: int
    native_turns: int
    heat: int
    due: int
    pause: int
    turns_to_time: int
    least_ns: float
    runs: int
    least_length: int
    is_off: bool
    runs_to_end: bool
    record: Any
    note: str | None
    programs: list[Program]
    def __init__(self, source: Source, filename: str, *place: int) -> None: ...

class Steps:
    given: Any
    position: int

TYPE_AT: int
SIZE_AT: int
VALUE_AT: int
LISTED_AT: int
TUPLED_AT: int

def sample_of(value: Any) -> tuple[int, int] | None: ...
def follow(step: str, owner: Any, key: Any) -> Any: ...
def local_of(frame: FrameType, name: str, place: int, is_cell: bool) -> Any: ...
def is_writable(array: Any) -> bool: ...
def obstacle() -> str | None: ...
def can_assign(owner: Any, step: str, key: Any) -> bool: ...
