"""The kernel IR: typed scalar values and structured control flow, with no jumps.

Tuples, complex numbers and float16 exist only in the front end. They arrive here as several
scalars, or as float32. Every primitive is defined for all operands, except where `PRIMITIVES` says
otherwise.
"""

from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

import numpy as np

from karray.structs import struct

DType: TypeAlias = np.dtype[Any]
Space: TypeAlias = Literal["global", "local", "private"]

BOOL = np.dtype(np.bool_)
UINT8 = np.dtype(np.uint8)
UINT16 = np.dtype(np.uint16)
INT32 = np.dtype(np.int32)
UINT32 = np.dtype(np.uint32)
INT64 = np.dtype(np.int64)
UINT64 = np.dtype(np.uint64)
FLOAT16 = np.dtype(np.float16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)

PRIMITIVES = {
    "add sub mul neg": "wrap on integers, round once on floats",
    "div rem": "integers truncate; the divisor must not be 0, nor -1 with the least dividend",
    "and or xor not": "on bool and integers",
    "shl shr": "the count must be less than the width",
    "ctpop": "how many bits of an unsigned integer are set",
    "lt le eq ne select": "NaN compares as in C",
    "cast": "a float must fit the integer type it is cast to",
    "bitcast": "between types of one size",
    "fma sqrt fabs floor ceil trunc rint copysign": "exact or correctly rounded",
    "call": "the function of the C math library that `detail` names",
    "subgroup_id subgroup_lane subgroup_width": "the width is that of a full sub-group",
    "subgroup_size subgroup_count": "the items of this sub-group; the sub-groups of the workgroup",
    "shuffle": "an int32 of the given lane; the whole sub-group must be here",
    "group_id group_count local_id local_size": "along the hardware axis in `detail`",
}
COMPARISONS = ("lt", "le", "eq", "ne")


@struct
class Value:
    """A scalar that is assigned once."""

    dtype: DType


@struct
class Constant(Value):
    value: bool | int | float


@struct
class Variable:
    """A scalar that can be reassigned. It starts as zero."""

    dtype: DType


@struct
class Buffer:
    """An array of scalars in memory.

    Global buffers are parameters, and have no static length. At most one local buffer has none
    either, and each launch gives its size.
    """

    dtype: DType
    space: Space
    length: int = 0
    writable: bool = True


@struct
class Let:
    result: Value
    primitive: str
    operands: tuple[Value, ...]
    detail: str | int | None = None


@struct
class Declare:
    variable: Variable


@struct
class Read:
    result: Value
    variable: Variable


@struct
class Write:
    variable: Variable
    value: Value


@struct
class Load:
    """Read consecutive scalars; if `aligned`, the address is a multiple of their total size."""

    results: tuple[Value, ...]
    buffer: Buffer
    index: Value
    aligned: bool = False


@struct
class Store:
    """Write consecutive scalars. Where `streaming` is true they need not stay in the cache."""

    buffer: Buffer
    index: Value
    values: tuple[Value, ...]
    aligned: bool = False
    streaming: Value | None = None


@struct
class Atomic:
    """An atomic `add`, `min`, `max`, `and`, `or`, `xor`, `exchange`, `cas` or `load`.

    `cas` takes an expected and a new value, `load` takes no operand, and the others take one. The
    element is treated as having the result's type, which is of the same size. Floats have only
    `add`, and only `min` and `max` take signed integers.
    """

    result: Value
    operation: str
    buffer: Buffer
    index: Value
    operands: tuple[Value, ...]


@struct
class Prefetch:
    """A hint that this element will be read soon. The index need not be in bounds."""

    buffer: Buffer
    index: Value


@struct
class If:
    condition: Value
    then: "Block"
    otherwise: "Block"


@struct
class Loop:
    """Run `test`, leave unless `condition` holds, run `body`, and repeat."""

    test: "Block"
    condition: Value
    body: "Block"


@struct
class Simd:
    """Run `body` for each `index` below `count`, `width` independent iterations at a time.

    `lane` is `index % width`. The body writes no variable declared outside it.
    """

    index: Value
    lane: Value
    count: Value
    width: int
    body: "Block"


@struct
class Barrier:
    """Wait for the whole workgroup, and make its writes to local memory visible."""

    global_memory: bool = False
    """Whether the workgroup's writes to global memory become visible to it too."""


@struct
class Fence:
    """Order this item's earlier accesses before its later ones, as the whole device sees them."""


_Access: TypeAlias = Load | Store | Atomic | Prefetch
Statement: TypeAlias = Let | Declare | Read | Write | _Access | If | Loop | Simd | Barrier | Fence
Block: TypeAlias = list[Statement]
Held: TypeAlias = Value | Variable


@struct
class Kernel:
    """What one work-item does. `workgroup` is in hardware order, or None if set at launch."""

    name: str
    parameters: list[Value | Buffer]
    scratch: list[Buffer]
    body: Block
    workgroup: tuple[int, int, int] | None
    workgroup_bound: int

    @property
    def local_bytes(self) -> int:
        return sum(b.length * b.dtype.itemsize for b in self.scratch if b.space == "local")

    @property
    def dynamic_local(self) -> Buffer | None:
        return next((b for b in self.scratch if b.space == "local" and not b.length), None)


def children(statement: Statement) -> tuple[Block, ...]:
    # These functions run many times for each statement, and `match` takes three times as long.
    if type(statement) is If:
        return statement.then, statement.otherwise
    if type(statement) is Loop:
        return statement.test, statement.body
    return (statement.body,) if type(statement) is Simd else ()


def walk(block: Block) -> Iterator[Statement]:
    """Every statement of a block, nested ones included."""
    for statement in block:
        yield statement
        if type(statement) is not Let:
            for child in children(statement):
                yield from walk(child)


def defined(statement: Statement) -> tuple[Value, ...]:
    if type(statement) is Let or type(statement) is Read or type(statement) is Atomic:
        return (statement.result,)
    if type(statement) is Load:
        return statement.results
    return (statement.index, statement.lane) if type(statement) is Simd else ()


def used(statement: Statement) -> tuple[Value, ...]:
    if type(statement) is Let:
        return statement.operands
    match statement:
        case Write():
            return (statement.value,)
        case Load() | Prefetch():
            return (statement.index,)
        case Atomic():
            return statement.index, *statement.operands
        case Store():
            hint = () if statement.streaming is None else (statement.streaming,)
            return statement.index, *statement.values, *hint
        case If() | Loop():
            return (statement.condition,)
        case Simd():
            return (statement.count,)
    return ()


def touched(statement: Statement) -> tuple[Held, ...]:
    """The values and variables that the statement itself defines, uses or changes."""
    if isinstance(statement, (Declare, Read, Write)):
        return statement.variable, *defined(statement), *used(statement)
    return *defined(statement), *used(statement)


def has_barrier(statement: Statement) -> bool:
    return any(isinstance(inner, Barrier) for inner in walk([statement]))


def may_overwrite(statement: Statement, load: Load) -> bool:
    """Whether a statement may overwrite what `load` reads. Any two global buffers may alias."""
    return isinstance(statement, Store | Atomic) and (
        statement.buffer is load.buffer or statement.buffer.space == load.buffer.space == "global"
    )
