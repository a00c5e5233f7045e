"""Plain NumPy code that meets `strict_library`. A case must return what it does on NumPy."""

import abc
import asyncio
import collections
import concurrent.futures
import copy
import ctypes
import functools
import gc
import mmap
import pickle
import threading
import traceback
import types
import warnings
import weakref

import numpy as np
import strict_library as library

assert "site-packages" in library.__file__


def ramp():
    return np.arange(6.0) * 2 + 1


def case_arguments():
    x = ramp()
    nested = [x, (x[::2], {"a": x[::-1]}), library.Pair(x, x + 1)]
    return library.total(x, *nested, named=x * 2, k=[x] * 100), library.is_same(x, x)


def case_every_way_to_name_a_function():
    class Holder:
        total = staticmethod(library.total)

        def __init__(self):
            self.function, self.store = library.total, library.Store(ramp())

        def run(self, x):
            return self.function(x), self.total(x), self.store.dot(x)

    x, holder, alias = ramp(), Holder(), library.total
    partial = functools.partial(library.total, x, named=x)
    return holder.run(x), holder.function(x), alias(x), [alias][0](x), partial(), partial(x)


def case_methods_of_a_mixin():
    def wrapped(function):
        return lambda *args: function(*args)

    class Mixin:
        def in_a_generator(self, x):
            return next(self.dot(each) for each in [x])

        def replaced(self, x):
            return self.dot(x)

        @wrapped
        def decorated(self, x):
            return self.dot(x)

    class Parent:
        @staticmethod
        @library.checked
        def same(x):
            return x

    class Child(Parent):
        def both(self, x):
            return super().same(x), self.same(x)

    class Mixed(Mixin, library.Store):
        pass

    Mixin.replaced = wrapped(Mixin.replaced)
    x, mixed = ramp(), Mixed(ramp())
    return mixed.in_a_generator(x), mixed.replaced(x), mixed.decorated(x), Child().both(x)


def case_functions_that_python_calls():
    arrays, total = [ramp(), -ramp(), ramp() * 2], library.total
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        elsewhere = list(pool.map(total, arrays)), pool.submit(total, arrays[0]).result()
    thread = threading.Thread(target=library.fill, args=(arrays[1], 3))
    thread.start()
    thread.join()
    arrays.sort(key=total)
    first = functools.reduce(library.is_same, arrays[:2])
    return list(map(total, arrays)), max(arrays, key=total), first, elsewhere


def case_subscripts_operators_and_attributes():
    x = ramp()
    store = library.Store(x * 1)
    store[1:3] = x[:2]
    store[x > 8] += x[:2]
    found = store[x > 4], store * x, store @ x, store < x
    del store[np.arange(2)]
    shorter = store.data
    store.data = x + 5
    return found, shorter, store.data


def case_writes_come_in_order():
    x = ramp()
    before = x + 1
    same = library.fill(x, 2) is x
    between = x * 3
    library.fill(x[1::2], 7)
    return before, same, between, x, x.sum()


def case_a_write_before_an_error_stays():
    x = ramp()
    try:
        library.fill(x[:2], 9, then_fail=True)
    except KeyError:
        return x * 1


def case_a_kept_array_stays_in_step():
    x = np.zeros((4, 3))
    library.keep(x[1:3])
    x += 1
    seen, before = library.kept[0].copy(), x * 2
    library.kept[0][0] = 5
    after, element = x * 2, x[1, 0]
    x[2] = after[0]
    library.fill(x[3], 8)
    library.kept[0][0, 0] = 6
    last = library.kept.pop().copy()
    return seen, before, after, element, last, x + 0, x @ x.T


def case_views_that_come_back_are_views():
    x = ramp()
    part, words = library.part(x, slice(None, None, -2)), library.fill(x, 1).view("u8")
    part += 10
    x[1] = 0
    library.keep(x)
    library.the_kept()[0] = -1
    return x, part, words > 0, np.shares_memory(x, part)


def case_a_librarys_own_array_is_not_copied():
    library.keep(library.np.zeros(5))
    x = library.the_kept()
    before = x + 1
    x += 2
    np.asarray(library.kept[0])[0] = 7
    library.kept[0][1] = 9
    return before, x * 1, library.kept[0]


def case_memory_of_the_host_takes_writes():
    memory = mmap.mmap(-1, 32)
    x = np.asarray(memoryview(memory).cast("d"))
    x += ramp()[:4]
    np.ascontiguousarray(x)[0] = 0
    return bytes(memory)


def case_read_only_stays_so():
    x = np.broadcast_to(ramp(), (2, 6))
    try:
        library.fill(x, 0)
    except ValueError as error:
        return str(error), library.part(x, 0).flags.writeable


def case_a_field_of_packed_records():
    records = np.zeros(3, [("id", "i4"), ("x", "f8")])
    field = records["x"]
    library.fill(field, 2)
    library.fill(records[1:], (4, 5))
    return field + 1, records.tolist()


def case_the_library_gets_the_callers_own_list():
    x, y = ramp(), ramp() * 2
    items, cycle = [x, y], [x]
    library.reverse_and_extend(items)
    cycle.append(cycle)
    return items[0] is y, items[1] is x, items[2], library.is_same(cycle, cycle), cycle[0] is x


def case_a_kept_list_stays_the_librarys():
    x = ramp()
    library.keep([x, x + 1])
    x *= 2
    return library.total(*library.kept), library.call(library.the_kept)


def case_callbacks():
    def pair(y):
        return np.sin(y), [ramp()]

    def generate():
        yield ramp()
        yield ramp() * 2

    class Model:
        def method(self, y):
            return y + ramp()

        def __call__(self, y):
            return self.method(y) * 2

    x, call = ramp(), library.call
    given = pair, lambda y: y * x, Model().method, Model(), np.cumsum, np.exp
    bound = functools.partial(pair, x), functools.cache(ramp)
    return [call(f, x) for f in given], [call(f) for f in bound], library.drain(generate)


def case_a_decorator_and_a_base_class():
    @library.checked
    def doubled(y):
        return np.where(y > 3, y * 2, 0)

    class Stepper(library.Store):
        def __init__(self):
            super().__init__(ramp())

        def step(self, y):
            return np.roll(y, 1)

    return doubled(ramp()), Stepper().apply()


def case_an_array_method():
    class Wrapper:
        def __array__(self, dtype=None, copy=None):
            return np.asarray(ramp(), dtype)

    return np.asarray(Wrapper()) + 1, np.sum(Wrapper()), ramp() * Wrapper()


def case_generators_keep_their_streams():
    new, old = np.random.default_rng(1), np.random.RandomState(np.arange(3))
    return [(rng.normal(), library.draw(rng), rng.normal(size=2)) for rng in (new, old)]


def case_numpys_own_names_go_out():
    names = np.mean, np.concatenate, np.add, np.linalg.norm, np.ndarray
    numpys = library.np.mean, library.np.concatenate, library.np.add, library.np.linalg.norm
    return list(map(library.is_same, names, (*numpys, library.np.ndarray))), library.is_same(np, np)


def case_the_callers_frame_is_the_callers():
    mine = 3
    with warnings.catch_warnings(record=True, action="always") as caught:
        library.warn(ramp())
    try:
        library.Store(ramp()).dot(ramp()[:2])
    except ValueError as error:
        frames = [(x.name, x.lineno, x.colno) for x in traceback.extract_tb(error.__traceback__)]
    where = caught[0].filename, caught[0].lineno
    return library.callers("mine"), where, frames, sorted(locals()), mine


def case_the_type_is_numpys():
    x = ramp()
    return type(x) is np.ndarray, type(x) is not np.ndarray, isinstance(x, library.np.ndarray)


def case_a_pointer():
    y = np.zeros(2)
    pointer = y.ctypes.data_as(ctypes.POINTER(ctypes.c_double))
    y += 2
    pointer[1] = 5
    return pointer[0], y + 1


def case_pickles_are_numpys():
    x = ramp().reshape(2, 3)
    stored = [pickle.dumps(x.T, protocol) for protocol in (2, 4, 5)]
    return stored, pickle.loads(stored[2]) + 1, copy.deepcopy(x)


def case_a_callbacks_container_is_not_copied():
    state = {"sum": ramp(), "items": [ramp()]}
    returned = library.relayed(lambda: state)
    returned["sum"] = returned["sum"] + 1
    returned["items"].append(2)
    return returned is state, state


def case_other_containers():
    x = ramp()
    rows = [{"a": np.ones(1), "x": x * n} for n in range(100)]
    kinds = collections.defaultdict(list, a=[x]), collections.OrderedDict(a=x)
    return library.total(collections.deque([x, x + 1]), rows, *kinds)


def case_a_list_is_restored_unless_it_is_kept():
    x, y = ramp(), ramp()
    dropped, inner = [x], [y]
    try:
        library.fail(dropped)
    except KeyError:
        after_error = dropped[0] is x
    library.keep([inner], dropped)
    return after_error, dropped[0] is x, library.total_kept()


def case_threads_share_a_list():
    items, both_in, first_out = [ramp()], threading.Barrier(2), threading.Event()
    x = items[0]

    def second():
        return library.total_after(lambda: (both_in.wait(), first_out.wait()), items)

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        later = pool.submit(second)
        first = library.total_after(both_in.wait, items)
        first_out.set()
        return first, later.result(), items[0] + x


def case_a_pickler_sees_one_array():
    x = ramp()
    holder, items = pickle.loads(library.stored((types.SimpleNamespace(x=x), [x])))
    items[0] += 1
    return holder.x


def case_generators_and_other_callers():
    def generate():
        yield ramp()

    class Holder:
        def __init__(self):
            self.sum = library.total

    class Derived(library.Store):
        def __init__(self):
            self.data = ramp()

    x, store = ramp(), Derived()
    setattr(store, "data", x)  # noqa: B010
    started, expression = generate(), (x * n for n in (1, 2))
    threaded = asyncio.run(asyncio.to_thread(library.total, x))
    along = np.apply_along_axis(library.total, 0, x.reshape(2, 3))
    drained = library.drain(lambda: started), library.drain(lambda: expression)
    return drained, Holder().sum(x), threaded, along, store.data


def case_the_class_dispatches_and_derives():
    class Abstract(np.ndarray, abc.ABC):
        pass

    describe = functools.singledispatch(lambda x: "other")
    describe.register(np.ndarray, lambda x: "array")
    return [describe(x) for x in (ramp(), library.np.ones(2), ramp().view(Abstract), 1)]


def case_a_local_class_is_not_kept_alive():
    def trial():
        data = ramp()

        class Model:
            def __call__(self):
                return data

        Model()(), library.call(Model()), functools.cache(lambda: data)()
        return weakref.ref(data)

    references = [trial() for _ in range(3)]
    gc.collect()
    return [reference() is None for reference in references]


def case_a_librarys_closure_is_not_kept_alive():
    def trial(make):
        function = make()
        function(), function()
        return weakref.ref(function)

    return [trial(make)() is None for make in library.FUNCTION_MAKERS]


def case_an_array_that_comes_back_twice_is_one():
    x = ramp()
    first, second = pickle.loads(pickle.dumps([x, x]))
    first += 1
    return first is second, second
