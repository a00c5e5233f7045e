"""The state of a loop's native code: its words, its exits, its log, its arena and its budget."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from karray.lang import ir
from karray.lang.errors import KernelError, Location
from karray.lang.ir import host
from karray.lang.ir.builder import current
from karray.lang.values import watch
from karray.lang.values.convert import cast, from_stored, stored_dtypes, to_stored
from karray.lang.values.symbol import Symbol, primitive, weakened, wrap
from karray.lang.vectorize import python_numbers
from karray.loops import blueprint

_P = ParamSpec("_P")
_R = TypeVar("_R")

LARGE = "it works on large arrays, which keep their threaded kernels"
TOO_LONG = "one iteration does too much; its inner loops are compiled instead"
# The most that one draw logs, and a number of words that always exhausts a Mersenne Twister's key.
_DRAW_BYTES, _BEYOND_ANY_KEY = 4096, 2**20


class Restart(BaseException):
    """Restarts the trace with new `Lessons`. It is no `Exception`, so no `if` makes it an exit."""


class TooLarge(BaseException):
    """Calls and unrolling have made more code than is worth tracing."""


def natively(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Decorates karray's own arithmetic on symbols, which needs none of Python's checks."""

    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        with watch.suspended():
            return function(*args, **kwargs)

    return call


def word(number: Any) -> ir.Value:
    return cast(number, ir.INT64).parts[0]


def below(x: Any, limit: Any) -> Any:
    """`0 <= x < limit`, for a limit that is not negative."""
    if not (isinstance(x, Symbol) or isinstance(limit, Symbol)):
        return 0 <= x < limit
    unsigned = [cast(cast(n, ir.INT64), ir.UINT64) for n in (x, limit)]
    return weakened(primitive("lt", *unsigned, dtype=ir.BOOL))


def is_same(a: Any, b: Any) -> bool:
    """Whether two integers are known to be equal."""
    return word(a) is word(b)


class Memory:
    """Elements of one dtype that start at an address."""

    def __init__(self, address: Any, dtype: ir.DType) -> None:
        self.dtype, self._units = dtype, stored_dtypes(dtype)
        self._buffer = ir.Buffer(self._units[0], "global")
        emit(host.Point(self._buffer, word(address)))

    def _place(self, index: Any) -> ir.Value:
        return current().emit("mul", ir.INT64, word(index), word(len(self._units)))

    def load(self, index: Any = 0) -> Symbol:
        results = tuple(map(ir.Value, self._units))
        emit(ir.Load(results, self._buffer, self._place(index)))
        return from_stored(results, self.dtype)

    def store(self, value: Any, index: Any = 0) -> None:
        emit(ir.Store(self._buffer, self._place(index), to_stored(cast(value, self.dtype))))


def emit(statement: Any) -> None:
    current().append(statement)


class Counter:
    """An integer that may change in branches and loops."""

    def __init__(self, start: Any) -> None:
        self._variable = ir.Variable(ir.INT64)
        emit(ir.Declare(self._variable))
        self.set(start)

    def get(self) -> Symbol:
        emit(ir.Read(value := ir.Value(ir.INT64), self._variable))
        return weakened(wrap(value))

    def set(self, value: Any) -> None:
        emit(ir.Write(self._variable, word(value)))

    def add(self, amount: Any) -> Symbol:
        total = weakened(primitive("add", self.get(), cast(amount, ir.INT64)))
        self.set(total)
        return total


@contextmanager
def counting(start: Any, stop: Any) -> Iterator[Symbol]:
    """A counted loop. Its body is traced once, so only counters and memory may carry values."""
    counter, test, body = Counter(start), [], []  # type: ignore[var-annotated]
    with current().inside(test):
        index = counter.get()
        goes_on = primitive("lt", index, cast(stop, ir.INT64), dtype=ir.BOOL)
    with current().inside(body):
        yield index
        counter.add(1)
    emit(ir.Loop(test, goes_on.parts[0], body))


@contextmanager
def when(condition: Any) -> Iterator[None]:
    statement = ir.If(cast(condition, ir.BOOL).parts[0], [], [])
    with current().inside(statement.then):
        yield
    emit(statement)


class Lessons(NamedTuple):
    """What earlier attempts at a trace have found out."""

    eager: set[Location | None]
    """The lines whose array expressions must be computed at once, and not lazily."""
    changing: set[tuple[int, str, Any]]
    """The attributes and items that the loop assigns, each with the `id` of its owner."""
    in_place: set[int]
    """The `id` of each list that the loop must use where it lies."""
    listed: dict[str, int]
    """For each family of such lists, a mask of the places of its types in `NUMBER_TYPES`."""


class Machine(watch.Watch):
    """Generates a loop's bookkeeping. Unlike in a kernel, a failed check exits at once."""

    has_wide_cells = True

    def __init__(self, lessons: Lessons) -> None:
        super().__init__(python_numbers.operate, python_numbers.call_ufunc)
        self.lessons = lessons
        self.words = ir.Value(ir.INT64)
        self.prologue: ir.Block = []
        self.word_count = blueprint.OPERANDS + blueprint.OPERAND_WORDS
        self.routines: dict[tuple[Any, ...], tuple[int, Symbol]] = {}
        self.stores = self.allocations = self.charges = self.statements = self.handed_arrays = 0
        """How many of each of these have been traced so far."""
        self._has_logged = False
        """Whether this iteration of the innermost loop has logged without checking for room."""
        self.appends: list[blueprint.Append] = []
        self.may_often_leave = False
        """Whether a branch that Python must run may be a usual one."""
        self.families_used: set[str] = set()
        self.lengths_kept = self.lists_grown = 0
        """The lists in place that inner loops run over, and the appends to such lists."""
        self.creates = self._has_posted = False
        with self.at_start():
            self.small, self._log_start = self.given(blueprint.SMALL), self.given(blueprint.LOG)
            self._arena_start = self.given(blueprint.ARENA)
            self._log, self.arena = Counter(self._log_start), Counter(self._arena_start)
            self._done, self._spent, self._kept = Counter(0), Counter(0), Counter(0)
            self._outbox_start = self.given(blueprint.OUTBOX)
            self._posted, self._sent = Counter(self._outbox_start), Counter(self._outbox_start)

    @contextmanager
    def at_start(self) -> Iterator[None]:
        with current().inside(self.prologue), watch.suspended():
            current().computed = {}
            yield

    def address_of(self, number: int) -> Symbol:
        return weakened(primitive("add", wrap(self.words), 8 * number))

    def new_words(self, count: int) -> int:
        self.word_count += count
        if self.word_count > blueprint.MOST_WORDS:
            raise TooLarge
        return self.word_count - count

    def given(self, number: int) -> Symbol:
        """The integer that the runtime has put in the word with this number."""
        with self.at_start():
            return weakened(Memory(self.address_of(number), ir.INT64).load())

    def routine(self, *description: Any) -> Symbol:
        if description not in self.routines:
            number = self.new_words(1)
            self.routines[description] = number, self.given(number)
        return self.routines[description][1]

    def invoke(self, routine: Symbol, returned: ir.DType | None, *operands: Any) -> Any:
        result = None if returned is None else ir.Value(returned)
        given = [x.parts[0] if isinstance(x, Symbol) else word(x) for x in operands]
        emit(host.Invoke(result, routine.parts[0], tuple(given)))
        return result and wrap(result)

    def put_operands(self, numbers: list[Any], first: int = 0) -> Symbol:
        """Write integers to the operand words for a routine, and return their address."""
        if first + len(numbers) > blueprint.OPERAND_WORDS:
            raise KernelError("a call has too many operands")
        memory = Memory(address := self.address_of(blueprint.OPERANDS + first), ir.INT64)
        for place, number in enumerate(numbers):
            memory.store(number, place)
        return address

    def read(self) -> ir.Value:
        return current().constant(0, ir.UINT8)

    def fault_if(self, condition: ir.Value, site_number: int) -> None:
        emit(host.Leave(condition, blueprint.HANDED_OVER + site_number))

    def leave_if(self, condition: Any, status: int) -> None:
        emit(host.Leave(cast(condition, ir.BOOL).parts[0], status))

    @natively
    def charge(self, work: Any, checks: bool = False) -> None:
        self.charges += 1
        total = self._spent.add(work)
        if checks:
            watch.notice(total > 2 * blueprint.BUDGET, TOO_LONG)

    @natively
    def require_log_room(self, nbytes: Any = 0) -> Symbol:
        """Exit unless the log has room for `nbytes` more, and return the log's end address."""
        end = self._log.get()
        watch.notice(end + nbytes > self._log_start + blueprint.LOG_BYTES, TOO_LONG)
        return end

    @natively
    def store(self, address: Any, value: Symbol) -> None:
        """Store one element of an array, and log its old value."""
        size, end = value.dtype.itemsize, self._log.get()
        unit = np.dtype(f"u{min(size, 8)}")
        for offset in range(0, size, 8):
            Memory(end, unit).store(Memory(address + offset, unit).load())
            tagged = address + (offset + (size % 8 << blueprint.SIZE_SHIFT))
            Memory(end, ir.INT64).store(tagged, 1)
            end = end + 16
        self._log.set(end)
        self._count_logged()
        Memory(address, value.dtype).store(value)

    @natively
    def store_block(self, target: list[Any], rank: int, itemsize: int) -> None:
        """Swap the values at the log's end with an array's, which both stores and logs them.

        `target` has the array's address, extents and strides.
        """
        operands = self._log.get(), self.put_operands(target), rank, itemsize
        self._log.set(self.invoke(self.routine("runtime", "store_block"), ir.INT64, *operands))
        self.stores += 1

    @natively
    def change_list(self, routine: str, failure: str, *operands: Any) -> None:
        """Call one of the runtime's routines that change a list and log the change."""
        end = self.invoke(self.routine("runtime", routine), ir.INT64, self._log.get(), *operands)
        watch.notice(end == 0, failure)
        self._log.set(end)
        self._count_logged()

    def _count_logged(self) -> None:
        self.stores, self._has_logged = self.stores + 1, True
        if 32 * self.stores > blueprint.LOG_SLACK_BYTES:
            raise TooLarge

    @contextmanager
    def drawing(self, stream: Symbol, most_words: int | None = None) -> Iterator[None]:
        """Around a draw of at most so many 32-bit words. The generator's state is logged."""
        with watch.suspended():
            given = self.require_log_room(_DRAW_BYTES), stream, most_words or _BEYOND_ANY_KEY
            end = self.invoke(self.routine("runtime", "before_draw"), ir.INT64, *given)
            watch.notice(end == 0, "another thread is drawing from the same generator")
            self._log.set(end)
        yield
        if most_words is None:
            self._log.set(self.invoke(self.routine("runtime", "after_draw"), ir.INT64, end, stream))

    @natively
    def allocate(self, nbytes: Any, extents: tuple[Any, ...]) -> Symbol:
        """A new array's address. Its extents and rank are stored before it, for the runtime."""
        address = (self.arena.get() + (8 * len(extents) + 8 + 31)) & -32
        end = address + nbytes
        watch.notice(end > self._arena_start + blueprint.ARENA_BYTES, TOO_LONG)
        self.arena.set(end)
        self.allocations += 1
        header = Memory(address, ir.INT64)
        for place, number in enumerate((*extents, len(extents)), -len(extents) - 1):
            header.store(number, place)
        return address

    @natively
    def post(self, nbytes: int) -> Symbol:
        """The address of a new record in the outbox."""
        address, self._has_posted = self._posted.get(), True
        watch.notice(
            self._posted.add(nbytes) > self._outbox_start + blueprint.OUTBOX_BYTES, TOO_LONG
        )
        return address

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wraps the body of an inner loop, and checks the log's room at its end."""
        outer, self._has_logged = self._has_logged, False
        try:
            yield
            if self._has_logged:
                self.require_log_room()
        finally:
            self._has_logged = outer

    @natively
    def begin_iteration(self) -> Symbol:
        """Pause if the limit is reached, and return the number of complete iterations."""
        done = self._done.get()
        self.leave_if(done >= self.given(blueprint.LIMIT), blueprint.PAUSED)
        return done

    @natively
    def commit(self) -> None:
        """Mark the iteration as complete, so that it will not be undone."""
        self._log.set(self._log_start)
        self._done.add(1)
        self._sent.set(posted := self._posted.get())
        self._kept.set(spent := self._spent.get())
        if self._has_posted:
            self.leave_if(
                posted > self._outbox_start + blueprint.OUTBOX_BYTES // 8, blueprint.PAUSED
            )
        if self.charges:
            self.leave_if(spent > blueprint.BUDGET, blueprint.PAUSED)
        if self.allocations:
            is_full = self.arena.get() > self._arena_start + blueprint.ARENA_PAUSE_BYTES
            self.leave_if(is_full, blueprint.PAUSED)

    def epilogue(self) -> ir.Block:
        results = {blueprint.DONE: self._done, blueprint.KEPT: self._kept}
        results |= {blueprint.SPENT: self._spent, blueprint.LOG: self._log}
        results[blueprint.OUTBOX] = self._sent
        block: ir.Block = []
        with current().inside(block):
            current().computed = {}
            for number, counter in results.items():
                Memory(self.address_of(number), ir.INT64).store(counter.get())
        return block


def machine() -> Machine:
    found = watch.WATCH.get()
    assert isinstance(found, Machine)
    return found
