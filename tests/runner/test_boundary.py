"""Libraries get NumPy's arrays, and the program gets karray's."""

import pytest

from tests.runner.processes import HERE, LIBRARY, RUN, differences
from tests.support import HAS_BUFFERS


@pytest.mark.parametrize(("place", "small"), [("cpu", 0), ("cpu", 24576), ("cpu@nvidia", 0)])
def test_a_strict_library_sees_no_difference(place, small, tmp_path):
    variables = {"KARRAY_SMALL": str(small)}
    report = differences(tmp_path, HERE / "boundary_cases.py", place, variables, **LIBRARY)
    assert not report, report


@pytest.mark.skipif(not HAS_BUFFERS, reason="Python 3.11 takes buffers only from compiled code")
def test_an_array_off_cpu_has_a_buffer_that_stays_in_step(python):
    script = """
        import hashlib, io, numpy as np
        x = np.zeros(3)
        before = x + 1
        io.BytesIO(np.arange(3.0).tobytes()).readinto(x)
        print(before, x * 1, hashlib.md5(x * 2).hexdigest())
    """
    assert python(*RUN, "--device", "cpu@nvidia", "s.py", s=script) == python("s.py")


def test_the_cases_need_the_boundary(python):
    script = "import karray as np, strict_library; strict_library.total(np.ones(2))"
    assert "not an array" in python("-c", script)[2]


@pytest.mark.parametrize("place", ["cpu", "cpu@nvidia"])
def test_what_comes_back_is_karrays_and_fuses(place, python):
    script = """
        import karray as ka, numpy as np, strict_library as library

        def launches(x):
            with ka.profile() as profile:
                ka.evaluate(np.sqrt(x * x + 1) - x)
            return len(profile.launches)

        with ka.profile() as profile:
            pair, items = library.made(library.Pair), library.made(library.as_list)
            named = library.made(library.as_dict)
            arrays = [library.made(), pair.first, items[1], named["first"], named["nested"][0]]
        assert all(isinstance(x, ka.Array) and x.device == ka.zeros(1).device for x in arrays)
        print(type(pair).__name__, [*map(launches, arrays)], len(profile.transfers))
        x = np.ones(4)
        library.total(x)
        library.keep(y := np.ones(4))
        print(launches(x), launches(y))
        library.kept.clear()
        print(launches(y))
    """
    transfers = 0 if place == "cpu" else 7
    expected = f"Pair [1, 1, 1, 1, 1] {transfers}\n1 2\n1\n"
    assert python(*RUN, "--device", place, "s.py", s=script) == (0, expected, "")


def test_an_array_that_the_library_held_fuses_once_it_lets_go(python):
    script = """
        import karray as ka, strict_library as library
        library.keep(library.np.ones(4))
        x, address = library.the_kept(), library.kept[0].ctypes.data
        print(len(ka.explain(x * 2)), ka.asnumpy(x).__array_interface__["data"][0] == address)
        library.kept.clear()
        print(len(ka.explain(x * 2)))
    """
    assert python(*RUN, "s.py", s=script) == (0, "0 True\n1\n", "")


def test_only_what_changed_or_is_needed_is_transferred(python):
    script = """
        import karray as ka, numpy as np, strict_library as library
        x = np.ones((10, 100))
        ka.evaluate(x)
        for step in (
            lambda: library.total(x[2]),
            lambda: library.fill(x[2], 3),
            lambda: library.keep(x[4]),
            lambda: ka.evaluate(x + 1),
            lambda: x.fill(2),
        ):
            with ka.profile() as profile:
                step()
            print([(each.source == "host", each.nbytes) for each in profile.transfers])
    """
    down, up = (False, 800), (True, 800)
    expected = "".join(f"{each}\n" for each in ([down], [down, up], [down], [], [down]))
    assert python(*RUN, "--device", "cpu@nvidia", "s.py", s=script) == (0, expected, "")


def test_a_callback_still_gives_karrays_arrays_to_the_program(python):
    script = """
        import numpy as np, strict_library as library
        def make():
            return np.ones(2)
        print(library.call(make), type(make()).__module__)
    """
    assert python(*RUN, "s.py", s=script) == (0, "2.0 karray\n", "")


def test_a_class_with_no_hash_is_called_and_crosses(python):
    script = """
        import numpy as np, strict_library as library
        class Compared(type):
            __hash__ = None
        class Odd(metaclass=Compared):
            def __call__(self):
                return np.ones(2)
        class Holder:
            odd = Odd()
        odd = Odd()
        print(type(odd()).__module__, library.call(odd))
        for given in Odd, odd, [odd], (odd, 1), Holder():
            print(np.testing.assert_(given), end=" ")
    """
    assert python(*RUN, "s.py", s=script) == (0, "karray 2.0\n" + "None " * 5, "")


def test_a_method_of_a_method_does_not_vouch_for_other_methods(python):
    script = """
        import types, numpy as np, strict_library as library
        def call(function, *args):
            return function(*args)
        method = types.MethodType(library.total, [])
        call(method.__sizeof__)
        print(call(method, np.ones(2)))
    """
    assert python(*RUN, "s.py", s=script) == (0, "2.0\n", "")


def test_arrays_cross_through_the_programs_own_objects(python):
    script = """
        import numpy as np, strict_library as library
        class Trainer:
            def total(self, x): raise NotImplementedError
            def train(self, x): return self.total(x)
        class Mixed(library.Totals, Trainer): pass
        totals = library.Totals()
        totals["x"] += np.ones(3)
        print(Mixed().train(np.ones(2)), totals.last)
    """
    assert python(*RUN, "s.py", s=script) == (0, "2.0 3.0\n", "")
    script = """
        import numpy as np, strict_library as library
        class Wrapper:
            def __getattr__(self, name): return library.total
        wrapper = Wrapper()
        add = wrapper.append
        print(add(np.ones(2)))
    """
    assert python(*RUN, "s.py", s=script) == (0, "2.0\n", "")


def test_a_callback_that_returned_a_lists_method_still_converts_lists(python):
    script = """
        import numpy as np, strict_library as library
        library.Totals.result_of(lambda: [].append)
        print(library.call(lambda: [np.ones(2)]))
    """
    assert python(*RUN, "s.py", s=script) == (0, "2.0\n", "")


def test_the_users_part_of_a_librarys_subclass_keeps_karrays_arrays(python):
    script = """
        import numpy as np
        from strict_library import Base
        class Model(Base):
            def __init__(self, weights):
                self.weights = weights
        x = np.ones(2) * 3
        print(Model(x).weights is x)
    """
    assert python(*RUN, "s.py", s=script) == (0, "True\n", "")


def test_compiled_code_that_calls_back_gets_numpys_arrays(python):
    script = """
        import numpy as np
        from scipy.optimize import _minpack, minimize
        target = np.arange(3.0)
        print(_minpack._hybrd(lambda v: np.subtract(v, target), np.ones(3))[0].round(6) + 0)
        found = minimize(lambda v: np.sum((v - target) ** 2), np.ones(3), method="L-BFGS-B",
                         jac=lambda v: 2 * np.subtract(v, target))
        print(found.x.round(4) + 0)
    """
    assert python(*RUN, "s.py", s=script) == (0, "[0. 1. 2.]\n" * 2, "")


def test_scipy_keeps_karrays_arrays_where_it_computes_through_them(python):
    script = """
        import karray as ka, numpy as np
        from scipy import sparse, stats
        x = np.arange(4.0)
        with ka.profile() as profile:
            scores = stats.zscore(x)
            ka.evaluate(scores)
        are_numbers = all(transfer.nbytes < 32 for transfer in profile.transfers)
        print(scores.device, len(profile.launches) > 1, are_numbers)
        print(sparse.linalg.splu(sparse.csc_array(np.eye(4) * 2)).solve(x))
    """
    result = python(
        *RUN, "--device", "cpu@nvidia", "s.py", s=script, variables={"SCIPY_ARRAY_API": "1"}
    )
    assert result == (0, "cpu@nvidia True True\n[0.  0.5 1.  1.5]\n", "")


def test_what_a_script_stores_loads_without_karray(python):
    script = """
        import pickle, numpy as np

        class Model:
            def __init__(self):
                self.weights, self.rng = np.arange(3.0) * 2, np.random.default_rng(5)
                self.functions = np.tanh, np.mean, np.concatenate, np.linalg.norm, np.ndarray
                self.older = np.random.RandomState(5)

        with open("model", "wb") as file:
            pickle.dump(Model(), file)
        np.save("named.npy", {"a": np.ones(2), "f": np.exp, "rng": np.random.default_rng(5)})
        np.savez("arrays.npz", a=np.ones(2) * 3)
    """
    reader = """
        import pickle, sys, numpy as np
        sys.modules["karray"] = None
        class Model: pass
        model, named = pickle.load(open("model", "rb")), np.load("named.npy", allow_pickle=True)
        print(repr(model.weights), model.functions[1] is np.mean, type(model.rng))
        print(model.older.rand(), model.rng.random(), named.item()["rng"].random())
        print(np.load("arrays.npz")["a"], named.item()["f"], named.item()["a"])
    """
    assert python("s.py", s=script)[0] == 0
    expected = python("reader.py", reader=reader)
    for place in ("cpu", "cpu@nvidia"):
        assert python(*RUN, "--device", place, "s.py") == (0, "", "")
        assert python("reader.py") == expected and expected[0] == 0


@pytest.mark.parametrize(
    "subclass",
    ["class Both(library.Store, Mixin): pass", "Both = type('Both', (library.Store, Mixin), {})"],
)
def test_a_mixin_converts_once_another_module_joins_it_to_a_librarys_class(subclass, python):
    mixin = """
        class Base:
            def dot(self, x): return 0
        class Mixin(Base):
            def step(self, x):
                self.data = x + 1
                return self.dot(x * 2) * self.data
    """
    script = f"""
        import numpy as np, strict_library as library
        from mixin import Mixin
        print(Mixin().step(np.ones(2)))
        {subclass}
        print(Both(np.ones(2)).apply())
    """
    assert python(*RUN, "s.py", s=script, mixin=mixin) == (0, "[0. 0.]\n[16. 16.]\n", "")


def test_a_mixin_converts_even_if_only_the_library_makes_its_instances(python):
    script = """
        import numpy as np, strict_library as library
        class Mixin:
            def step(self, x):
                self.data = np.ones(2) + x
                return self.data
        class Both(Mixin, library.Store): pass
        print(library.apply_subclass())
    """
    assert python(*RUN, "s.py", s=script) == (0, "[2. 2.]\n", "")


def test_a_reshaped_result_is_taken_over_only_if_the_library_keeps_no_part_of_it(python):
    script = """
        import numpy as np, strict_library as library
        for keeps in (False, True):
            x = library.reshaped(keeps)
            before = x + 1
            for kept in library.kept:
                library.fill(library.the_kept(), 5)
            print(before.sum(), x.sum(), x.base is None)
    """
    assert python(*RUN, "s.py", s=script) == (0, "8.0 4.0 True\n8.0 20.0 False\n", "")
