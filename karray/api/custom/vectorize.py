"""`vectorize`: a scalar Python function as an elementwise operation."""

import dis
import functools
import inspect
import math
from collections.abc import Hashable
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from karray import caches, native
from karray.api.base import values
from karray.api.base.arrays import Array, Ours, Scalar, wrap
from karray.api.base.values import NoKernel
from karray.api.host import errstate, mirroring
from karray.api.ufunc import ufunc_call
from karray.dispatch import recording
from karray.dispatch.fusion.evaluation import evaluate
from karray.dispatch.graph.layout import Shape
from karray.lang.errors import KernelError, Location, NeedsConstant
from karray.lang.frontend import captures, numba_typing, shared_integers, source
from karray.lang.values import watch
from karray.lang.vectorize import vectorized
from karray.lang.vectorize.vectorized import Call, Compiled
from karray.launch import timing
from karray.launch.device import Device

__all__ = ["vectorize"]

# Every operand is an argument of the fused kernel, and devices limit the number of arguments.
_MOST_NUMBERS = 48
# Python calls a short function this many times in the time that it takes to record one kernel.
_FEW_ELEMENTS = 128
_WEAK = (int, float, complex)
_AS_PYTHONS = tuple(map(np.dtype, _WEAK))


class _Elements:
    """An argument that broadcasts, as opposed to a table that the function may index."""

    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = array


def _describe(value: Any) -> Any:
    if type(value) is _Elements:
        return _kind(value.array)
    # A captured result, such as a mean, is an operand and need not be computed yet.
    number = isinstance(value, Ours) and not value.shape and values.is_supported(value.dtype)
    return _kind(value) if number else None


def _numeric(value: Any) -> Any:
    if type(value) is bool:
        return np.bool_(value)
    array = values.numeric(value)
    if isinstance(value, list | tuple):
        # NumPy passes a list's numbers as they are.
        kinds = set(map(type, np.array(value, object).flat))
        if not kinds <= {type(array.dtype.type().item())}:
            raise NoKernel("a list holds numbers of several types, or NumPy's scalars")
    return array


def _first(x: Any) -> Any:
    return np.asarray(values.for_numpy(x[(0,) * x.ndim] if getattr(x, "ndim", 0) else x)).flat[0]


def _kind(leaf: Any) -> Any:
    if type(leaf) in _WEAK:
        return type(leaf)
    # A dtype compares equal to the Python type of its scalars, so a key needs its name instead.
    return values.supported(np.result_type(getattr(leaf, "dtype", leaf)).newbyteorder("=")).str


@caches.memoized(1024)
def _compiled(call: Call) -> Compiled | KernelError:
    """Trace a call. An error is cached too, so that a fallback does not trace at every call."""
    try:
        return vectorized.compiled(call)
    except KernelError as error:
        return error.with_traceback(None)
    except Exception as error:
        # The call on the host will show whether the function really raises this.
        return KernelError(f"tracing it raised {error!r}")


@caches.memoized(256)
def _has_loop(code: CodeType) -> bool:
    return any("JUMP_BACKWARD" in each.opname for each in dis.get_instructions(code))


class vectorize:
    """Compile a Python function of numbers into an elementwise function of arrays.

    It gives the results of `numpy.vectorize`, but runs as a kernel that fuses with the operations
    around it. A call that no kernel can compute exactly as Python would is a fallback: it goes to
    `numpy.vectorize` on the host.

    Parameters
    ----------
    pyfunc : callable, optional
        A function in the kernel language, which may be decorated with `numba.njit`. Leave it out to
        get a decorator with the options below.
    otypes : str or list of dtypes, optional
        The dtype of each result. The default is that of the first element's result.
    doc : str, optional
        A docstring to use in place of that of `pyfunc`.
    excluded : set, optional
        The positions or names of arguments that are passed whole, and not element by element.
    cache : bool
        As in `numpy.vectorize`.
    signature : str, optional
        As in `numpy.vectorize`. With a signature, every call is a fallback.

    Examples
    --------
    >>> @ka.vectorize
    ... def count_digits(n):
    ...     count = 1
    ...     while n >= 10:
    ...         n, count = n // 10, count + 1
    ...     return count
    >>> count_digits(ka.array([7, 42, 1000]))
    array([1, 2, 4])
    """

    __module__ = "karray"

    def __init__(
        self,
        pyfunc: Any = None,
        otypes: Any = None,
        doc: str | None = None,
        excluded: Any = None,
        cache: bool = False,
        signature: str | None = None,
    ) -> None:
        if pyfunc is not None and not callable(pyfunc):
            raise TypeError("When used as a decorator, vectorize only accepts keyword arguments.")
        checked = np.vectorize(abs, otypes, doc, excluded, cache, signature)
        self.otypes, self.excluded = checked.otypes, checked.excluded
        self.cache, self.signature = cache, signature
        self.pyfunc, self._doc, self._numpys = pyfunc, doc, checked
        if pyfunc is not None:
            self._wrap(pyfunc)

    def _wrap(self, pyfunc: Any) -> None:
        self.pyfunc = pyfunc
        functools.update_wrapper(self, pyfunc, updated=())
        self.__name__: str = getattr(pyfunc, "__name__", type(pyfunc).__name__)
        self.__doc__ = self._doc or pyfunc.__doc__
        if isinstance(definition := getattr(pyfunc, "py_func", pyfunc), FunctionType):
            # Read the source now, since the file may be edited before the first call.
            source.definition_of(definition.__code__)

    @property
    def py_func(self) -> Any:
        return self.pyfunc

    def __repr__(self) -> str:
        return f"<karray vectorize {getattr(self, '__name__', '')}>"

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle by name if used as a decorator, since this object then has its function's name."""
        name = getattr(self, "__qualname__", "")
        if getattr(inspect.getmodule(self.pyfunc), name, None) is self:
            return name
        options = self.otypes, self._doc, self.excluded, self.cache, self.signature
        return vectorize, (self.pyfunc, *options)

    def on_symbols(self) -> Any:
        """The function to trace when a kernel calls this object."""
        otypes = None if self.otypes is None else tuple(map(np.dtype, self.otypes))
        return functools.partial(vectorized.converted, self.pyfunc, otypes)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.pyfunc is None:
            self._wrap(*args, **kwargs)
            return self
        if not kwargs and (shown := self._few_elements(args)):
            return self._by_numpy(shown)
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        elements = tuple(key for key in given if key not in self.excluded)
        if not elements:
            return self.pyfunc(*args, **kwargs)
        try:
            return self._record(given, len(args), elements)
        except NoKernel as missing:
            reason = str(missing)
        return self._on_host(reason, args, kwargs, {key: given[key] for key in elements})

    def _few_elements(self, args: tuple[Any, ...]) -> list[Any] | None:
        """The operands as NumPy should get them, if it would be quicker than a kernel."""
        if self.excluded or self.signature is not None:
            return None
        shown = values.small_operands(args)
        if not (shown and 0 < native.broadcast_size(shown) < _FEW_ELEMENTS):
            return None
        if type(self.pyfunc) in (FunctionType, MethodType) and hasattr(self.pyfunc, "__code__"):
            # A loop may do any amount of work for each element.
            return None if _has_loop(self.pyfunc.__code__) else shown
        return None if numba_typing.of(self.pyfunc) else shown

    def _by_numpy(self, operands: list[Any]) -> Any:
        numpys = self._numpys
        numpys.pyfunc, numpys.otypes, numpys.cache = self.pyfunc, self.otypes, self.cache
        numpys.excluded = self.excluded
        result = timing.in_numpy(numpys, timing.SMALL)(*operands)
        return tuple(map(_received, result)) if type(result) is tuple else _received(result)

    def _record(self, given: dict[Any, Any], count: int, elements: tuple[Hashable, ...]) -> Any:
        if self.signature is not None:
            raise NoKernel("kernels do not take signature=")
        errstate.require_quiet()
        otypes = None if self.otypes is None else tuple(map(values.supported, self.otypes))
        inputs = {key: _numeric(given[key]) for key in elements}
        shape = ufunc_call.broadcast_shape(list(inputs.values()))
        device = values.common_device(inputs.values())
        # Python numbers can be compiled in if need be, but one operand must remain.
        arrays = {key: x for key, x in inputs.items() if type(x) not in _WEAK}
        arrays = arrays or {elements[0]: _numeric(np.asarray(inputs[elements[0]]))}
        held = given | {key: _Elements(x) for key, x in arrays.items()}
        whole = self.pyfunc, tuple([held.pop(n) for n in range(count)]), held
        # NumPy passes its own scalars on as they are.
        unboxed = tuple(
            [key for key in elements if not isinstance(given[key], np.generic | Scalar)]
        )
        wide = device.limits.float64
        size = math.prod(shape)
        found, leaves = self._compile(whole, unboxed, otypes, wide, size)
        if otypes is None and size and not numba_typing.of(self.pyfunc):
            if self.cache and any(np.dtype(_kind(inputs[k])) not in _AS_PYTHONS for k in unboxed):
                raise NoKernel("with cache=True the first result is computed on NumPy's scalars")
            if not found.is_typed:
                otypes = self._first_dtypes(given | inputs, count, elements)
                found, leaves = self._compile(whole, unboxed, otypes, wide, size)
        try:
            results = self._apply(found, leaves, shape, device)
        except NoKernel:
            # A kernel with the captured integers compiled in may avoid this fault.
            own, leaves = self._compile(whole, unboxed, otypes, wide, shared_integers.EARNING)
            if own is found:
                raise
            results = self._apply(own, leaves, shape, device)
        return results if len(results) > 1 else results[0]

    def _apply(
        self, found: Compiled, leaves: list[Any], shape: Shape, device: Device
    ) -> tuple[Array, ...]:
        """Record the results. Those that may fault are computed now, so the call itself raises."""
        if any(type(x) is int and not -(2**63) <= x < 2**63 for x in leaves):
            raise NoKernel(watch.OVERFLOW)
        first, *others = found.operations
        pairs = zip(leaves, first.signature()[:-1], strict=True)
        operands = [values.operand_of(self._beside(x, device), d, shape, device) for x, d in pairs]
        lead = recording.apply(first, first.signature(), operands, shape, device)
        views = [lead] + [
            recording.apply(each, each.signature(), [*operands, lead], shape, device, lead.strides)
            for each in others
        ]
        if found.sites or ((node := lead.storage.node) and node.urgent):
            evaluate(*(view.storage for view in views))
        if found.sites:
            faults = values.from_view(views.pop())
            if faults.size and (number := int(faults.max())):
                raise NoKernel(self._explained(KernelError(*found.sites[number - 1])))
        # As in NumPy, a 0-d result is an array and not a scalar.
        return tuple([values.from_view(recording.release(view)) for view in views])

    def _compile(
        self, whole: Any, elements: tuple[Hashable, ...], otypes: Any, wide: bool, size: int
    ) -> tuple[Compiled, list[Any]]:
        """The operations and their operands. Numbers are compiled in where they must be."""

        def use(form: captures.Form, fixed: frozenset[int]) -> tuple[Compiled, list[Any]]:
            fixed |= constants
            kinds = tuple([None if n in fixed else _kind(x) for n, x in enumerate(leaves)])
            found = _compiled(Call(form, elements, kinds, otypes, wide))
            if not isinstance(found, Compiled):
                # Raise a new error, or the cached one would keep a traceback's frames alive.
                needed = found.arguments if isinstance(found, NeedsConstant) else None
                reason = self._explained(found)
                raise NeedsConstant(reason, needed) if needed else NoKernel(reason)
            return found, [x for n, x in enumerate(leaves) if n not in fixed]

        constants: frozenset[int] = frozenset()
        while True:
            snapshot = captures.Snapshot(_describe, numbers=True, constants=constants)
            form, integers = snapshot.take(whole), snapshot.integers
            leaves = [x.array if type(x) is _Elements else x for x in snapshot.leaves]
            taken = enumerate(snapshot.leaves)
            numbers = [n for n, x in taken if n not in integers and _describe(x) is None]
            doubles = [] if wide else [n for n in numbers if isinstance(leaves[n], float | complex)]
            needed = frozenset(numbers[_MOST_NUMBERS:] + doubles)
            if needed <= constants:
                try:
                    return shared_integers.attempt(use, form, integers, size, wide)
                except NeedsConstant as error:
                    needed = error.arguments
                    if needed <= constants:
                        raise NoKernel(error.args[0]) from None
            constants |= needed

    def _first_dtypes(self, given: dict[Any, Any], count: int, elements: Any) -> tuple[Any, ...]:
        """Call the function on the first elements, as NumPy does. It has no side effects."""
        given = given | {key: _first(given[key]) for key in elements}
        try:
            result = self.pyfunc(*[given.pop(n) for n in range(count)], **given)
        except Exception as error:
            raise NoKernel(f"the first element raises {error!r}") from None
        parts = result if isinstance(result, tuple) else (result,)
        return tuple([values.supported(np.asarray(values.for_numpy(x)).dtype) for x in parts])

    @staticmethod
    def _beside(leaf: Any, device: Any) -> Any:
        """A captured scalar may be on another device than the arguments."""
        return values.host_of(leaf) if isinstance(leaf, Ours) and leaf.device != device else leaf

    def _explained(self, error: KernelError) -> str:
        definition = getattr(self.pyfunc, "py_func", self.pyfunc)
        where = error.location
        if where is None and isinstance(definition, FunctionType | MethodType):
            where = Location(definition.__code__.co_filename, definition.__code__.co_firstlineno)
        return f"{error.args[0]}" + (
            f' (File "{where.filename}", line {where.line})' if where else ""
        )

    def _on_host(self, reason: str, args: Any, kwargs: Any, elements: dict[Any, Any]) -> Any:
        function = self.pyfunc
        if numba_typing.of(function) and self.signature is None:
            function = _typed(function, elements)
        plain = np.vectorize(function, self.otypes, None, self.excluded, self.cache, self.signature)
        # Pack the arguments, since `fall_back` would treat a keyword `device` or `out` as its own.
        return mirroring.fall_back(
            lambda args, kwargs: plain(*args, **kwargs),
            reason,
            (args, kwargs),
            {},
            name=self.__name__,
        )


def _received(result: Any) -> Any:
    return wrap(result) if native.has_plain_dtype(result) else result


def _typed(function: Any, elements: dict[Any, Any]) -> Any:
    """NumPy passes Python numbers, but Numba must see the arrays' own types."""
    dtypes = {key: getattr(x, "dtype", None) for key, x in elements.items()}
    kinds = {key: d.type for key, d in dtypes.items() if d is not None and values.is_supported(d)}

    def restored(key: Any, value: Any) -> Any:
        return kinds[key](value) if key in kinds else value

    def call(*args: Any, **kwargs: Any) -> Any:
        named = {key: restored(key, value) for key, value in kwargs.items()}
        return function(*map(restored, range(len(args)), args), **named)

    return call
