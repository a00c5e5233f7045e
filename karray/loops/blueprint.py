"""What the tracer tells the runtime about a compiled loop. It is plain data, for the disk cache.

The native function takes the address of a block of 8-byte *words*, through which all its inputs and
outputs pass, and returns a status.
"""

from typing import Any, NamedTuple, TypeAlias

from karray.lang.values.symbol import NUMBER_TYPES as NUMBER_TYPES

LIMIT, POSITION, DONE, KEPT, SPENT, LOG, ARENA, OUTBOX, SMALL = range(9)
"""The indices of the words that every loop has.

The runtime fills in `LIMIT`, the most iterations to run; `POSITION`, the index of a `for` loop's
next item; the start addresses `LOG`, `ARENA` and `OUTBOX`; and `SMALL`, the size from which an
array counts as large.

The loop returns `DONE`, the iterations that it completed; `KEPT`, the work done in those; `SPENT`,
all the work that it did; and the end addresses `LOG` and `OUTBOX`.
"""
SET_APART, MOST_SET_APART = 16, 15
"""Where the addresses of `Blueprint.set_apart` start, and their greatest number. 0 ends them."""
OPERANDS, OPERAND_WORDS = 32, 192
"""The first word, and the number of words, for the arguments of a called routine."""
MOST_WORDS = 4096

PAUSED, EXHAUSTED, HANDED_OVER = range(3)
"""The native function's statuses. `HANDED_OVER + n` stands for the exit `exits[n - 1]`."""

WARM = 200_000
"""A loop is first examined after this many interpreted operations, of about 30 ns each."""
BUDGET = 2**24
"""The work after which signal handlers and other threads get a turn, in units of about 0.5 ns.

An iteration that would take the total to twice this is left to Python. Its inner loops are then
compiled, and those can pause.
"""
CALL_WORK = 200
"""The work that is charged for a call through Python's API."""
LOG_BYTES, LOG_SLACK_BYTES = 2**20, 2**18
"""The undo log's size, and slack for element stores, which check for room once per iteration."""
ARENA_BYTES, ARENA_PAUSE_BYTES = 2**23, 2**19
"""The arena holds the arrays that a loop creates. A pause copies out live ones, and empties it."""
OUTBOX_BYTES = 2**20
"""The outbox holds a loop's appends to lists. Each record starts with the index of an `Append`."""
RELEASE = -1
"""A record that starts with this holds an item that the loop has replaced in a list."""
SIZE_SHIFT = 56
"""A log record is an old value and its address. The address's top byte has the size modulo 8."""
MOST_AXES = 8
STREAM_WORDS = 11

Kind: TypeAlias = tuple[Any, ...]
"""A guard: what an input must be for the code to be valid. The right column lists its words.

("number", place in NUMBER_TYPES, least, greatest)   Its bytes. Only Python's integers have bounds.
("array", code, axes, is writable, is karray's)      Address, extents, strides in bytes.
("range", step or 0 for any, least item)             Start, step, length.
("text", bytes per character)                        Address, length.
("character",)                                       Its code.
("field", ...)                                       As a number, which the loop may change there.
("stream", family, method, is bound to it, offset)   A random generator's `_Stream`.
("numbers", depth, mask of places in NUMBER_TYPES)    The address of a list that is used in place.
("same", number of an input), ("list",), ("assignable", step, key)
("sequence", is a list, length), ("constant", value), ("method",), ("object",)
("known", name), ("function", digest, whether its globals are the loop's)

An array has a letter for each axis: `1` for an extent of one, `u` for adjacent elements, else `s`.
"""


class Input(NamedTuple):
    """A value from outside the loop, which is found by taking a `step` from the input `parent`.

    The steps "local", "global" and "iterable" start from the frame. "attribute" and "item" look
    into an object, and "name" finds one of a function's globals. "member" gives a part of a
    function, such as its defaults. No step runs any of the program's code.
    """

    parent: int
    step: str
    key: Any
    kind: Kind
    word: int


Layout: TypeAlias = tuple[Any, ...]
"""How native code leaves a variable's value in the words, for the runtime to rebuild.

("number", place in NUMBER_TYPES, word), ("character", word), ("tuple", *layouts)
("list", *layouts), ("constant", value), ("input", number), ("row", word)
("array", dtype's code, rank, word)

An array's words are its origin, whether it is the origin itself and not a view of it, its address,
its extents and its strides. The origin is the number of an input, or minus the address of an array
in the arena. In the arena, an array is preceded by its extents and then its rank.
"""


Append: TypeAlias = tuple[int, Layout, int]
"""The number of the list's input, the item's layout within a record, and the record's words."""


class Output(NamedTuple):
    """A variable that the loop assigns.

    Its `word` holds 0 if it was not assigned, and otherwise one plus the index of its value's
    layout.
    """

    name: str
    is_global: bool
    word: int
    layouts: tuple[Layout, ...]


class Exit(NamedTuple):
    reason: str
    filename: str
    line: int


class Blueprint(NamedTuple):
    binary: bytes
    words: int
    inputs: tuple[Input, ...]
    apart: tuple[tuple[int, int], ...]
    """Pairs of inputs that must be different objects."""
    set_apart: tuple[int, ...]
    """The inputs that must not be a row of a list that is used in place."""
    outputs: tuple[Output, ...]
    appends: tuple[Append, ...]
    routines: tuple[tuple[int, tuple[Any, ...]], ...]
    """The words that hold routines' addresses, each with its argument for `routines.address_of`."""
    exits: tuple[Exit, ...]
    writes: bool
    creates: bool
    """Whether the loop calls a function that creates an array on the default device."""


def as_tuples(value: Any) -> Any:
    """Convert nested named tuples to plain tuples, which `marshal` accepts."""
    return tuple(map(as_tuples, value)) if isinstance(value, tuple) else value


def from_tuples(fields: tuple[Any, ...]) -> Blueprint:
    made = Blueprint(*fields)
    return made._replace(
        inputs=tuple(map(Input._make, made.inputs)),
        outputs=tuple(map(Output._make, made.outputs)),
        exits=tuple(map(Exit._make, made.exits)),
    )
