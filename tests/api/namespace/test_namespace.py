"""Every public name of NumPy's is here, and takes what NumPy's takes."""

import importlib
import inspect
import io
import pickle
import pkgutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import overrides

import karray as ka
from karray.api.host.mirroring import MIRRORS, mirror_of
from tools import numpy_table

# NumPy's build tools, its own tests, and what it keeps only to warn that it is private.
NOT_FOR_ARRAYS = ("conftest", "core", "distutils", "f2py", "lapack_lite", "tests", "testutils")
NOT_FOR_ARRAYS += ("fft.helper", "linalg.linalg")
# NumPy 2.4 removed these parameters. Before it, a call that gives one falls back.
RETIRED = {("reshape", "newshape"), ("corrcoef", "bias"), ("corrcoef", "ddof")} | {
    (name, "interpolation") for name in ("quantile", "percentile", "nanquantile", "nanpercentile")
}


def public_modules(package=np):
    yield package.__name__
    for found in pkgutil.iter_modules(getattr(package, "__path__", ())):
        name = f"{package.__name__}.{found.name}"
        if found.name[0] != "_" and not name.endswith(NOT_FOR_ARRAYS):
            yield from public_modules(importlib.import_module(name))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::PendingDeprecationWarning")
def test_no_public_name_is_missing():
    names = list(public_modules())
    assert {"numpy.ma.extras", "numpy.random", "numpy.lib.stride_tricks"} < set(names)
    for name in names:
        theirs, ours = map(importlib.import_module, (name, name.replace("numpy", "karray", 1)))
        public = {*getattr(theirs, "__all__", ()), *dir(theirs)}
        assert [n for n in public if n[0] != "_" and not hasattr(ours, n)] == [], name


def test_no_overridable_function_is_missing():
    functions = overrides.get_overridable_numpy_array_functions()
    homes = {(f.__module__.replace("numpy", "karray", 1), f.__name__) for f in functions}
    homes |= {("karray", u.__name__) for u in vars(np).values() if isinstance(u, np.ufunc)}
    assert len(homes) > 350
    for module, name in homes:
        if "._" not in module and name[0] != "_":
            assert callable(getattr(importlib.import_module(module), name))


def test_no_attribute_of_arrays_is_missing():
    x = ka.ones((2, 2))
    names = [n for n in dir(np.ndarray) if n[0] != "_" and hasattr(np.ones((2, 2)), n)]
    assert [n for n in names if not hasattr(x, n) and n != "tostring"] == []


def test_our_versions_take_every_argument_that_numpys_do():
    refused = []
    assert mirror_of(np.pad) and mirror_of(np.linalg.norm) and mirror_of(np.fft.fft)
    for original, mirror in MIRRORS.items():
        try:
            theirs, ours = inspect.signature(original).parameters, inspect.signature(mirror)
        except ValueError:
            continue
        kept = [p for p in theirs.values() if (original.__name__, p.name) not in RETIRED]
        by_position = [p for p in kept if p.kind <= p.POSITIONAL_OR_KEYWORD]
        named = [p for p in kept if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        calls = [(by_position, {}), *(([], {p.name: p}) for p in named if p.name != "like")]
        for args, kwargs in calls:
            try:
                ours.bind_partial(*args, **kwargs)
            except TypeError as error:
                refused.append(f"{original.__name__}: {error}")
    assert not refused, "\n".join(refused)


def test_what_numpy_2_4_removed(agree, refuse):
    check = agree if np.lib.NumpyVersion(np.__version__) < "2.4.0" else refuse
    table = """
        xp.reshape(a, newshape=-1) * 2
        xp.corrcoef(a, ddof=1)
        np.percentile(a, 30, interpolation="lower")
    """
    check(table, falls_back=True)


def test_the_docs_say_where_each_function_runs():
    written = numpy_table.PAGE.read_text().partition(numpy_table.MARK)[2]
    listed = {
        row.split(" (")[0].removeprefix("| "): set(row.split("`")[1].split())
        for row in written.splitlines()[3:]
    }
    # Another release of NumPy has a few names more or fewer.
    known = set().union(*listed.values())
    for place, names in numpy_table.places().items():
        assert set(names) & known <= listed[place] and len(set(names) - known) < 10


def test_names_resolve_to_kernels_wherever_numpy_keeps_them():
    from karray.lib import stride_tricks
    from karray.typing import NDArray

    assert stride_tricks is ka.lib.stride_tricks and NDArray is np.typing.NDArray
    assert ka.linalg.LinAlgError is np.linalg.LinAlgError and ka.float32 is np.float32
    assert pickle.loads(pickle.dumps((ka.sum, ka.hanning))) == (ka.sum, ka.hanning)
    with pytest.raises(AttributeError, match="float64"):
        ka.float_  # noqa: B018
    with pytest.raises(AttributeError, match=r"'karray\.lib' has no attribute 'nothing'"):
        ka.lib.nothing  # noqa: B018
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("karray.nothing")


def test_functions_without_kernels_are_counted_only_if_they_compute(device, configure):
    with ka.printoptions(precision=1):
        assert ka.array2string(ka.array([0.25, 1.75])) == "[0.2 1.8]"
    assert ka.promote_types("f4", "i8") == np.dtype(float) and ka.geterr() == np.geterr()
    for call in (lambda: ka.kaiser(5, 1), lambda: ka.emath.sqrt(ka.arange(-1.0, 2))):
        with pytest.raises(ka.FallbackError):
            call()
    configure(fallback="allow")
    with ka.profile() as profile:
        roots = ka.emath.sqrt(ka.arange(-1.0, 2))
    assert (roots.device, roots.tolist()) == (device, [1j, 0, 1])
    assert [event.name for event in profile.fallbacks] == ["sqrt"]


def test_like_names_the_device():
    model = ka.ones(1, device="cpu@nvidia")
    made = ka.zeros(2, like=model), np.arange(2, like=model), np.fromiter([1], int, like=model)
    assert {x.device for x in made} == {model.device}
    assert type(ka.ones(2, like=None)) is ka.Array
    assert type(ka.ones(2, like=np.ones(1))) is np.ndarray


def test_files_are_numpys(device, tmp_path):
    x = ka.arange(6.0).reshape(2, 3) * 0.5
    ka.save(tmp_path / "x.npy", x.T)
    ka.savez_compressed(tmp_path / "x.npz", x=x, names=ka.char.upper(np.array(["a"])))
    ka.savetxt(tmp_path / "x.csv", x, delimiter=",", header="a,b,c")
    x.tofile(tmp_path / "x.bin")
    assert np.load(tmp_path / "x.npy").T.tolist() == x.tolist()
    with ka.load(tmp_path / "x.npz") as archive:
        assert archive["names"].tolist() == ["A"]
        loaded = [archive["x"], ka.load(tmp_path / "x.npy").T]
    loaded += [ka.loadtxt(tmp_path / "x.csv", delimiter=","), ka.fromfile(tmp_path / "x.bin")]
    loaded += [ka.genfromtxt(io.StringIO("0 .5 1\n1.5 2 2.5")), ka.frombuffer(x.tobytes())]
    for each in loaded:
        assert (each.device, each.ravel().tolist()) == (device, x.ravel().tolist())
    assert type(ka.load(tmp_path / "x.npy", mmap_mode="r")) is np.memmap


def test_frombuffer_shares_memory():
    memory = bytearray(4)
    x = ka.frombuffer(memory, np.uint8)
    before = x + 1
    x[1:] += 2
    memory[0] = 9
    assert (before.tolist(), x.tolist(), list(memory)) == ([1] * 4, *[[9, 2, 2, 2]] * 2)


def test_testing_reads_arrays_on_any_device(device):
    x = ka.arange(3.0)
    ka.testing.assert_equal({"a": (x, x.sum())}, {"a": (np.arange(3.0), 3)})
    ka.testing.assert_array_equal(x, x.to_device("cpu@amd"), strict=True)
    ka.testing.assert_allclose(x + 1e-9, desired=[0, 1, 2], atol=1e-8)
    for assertion in ("equal", "allclose", "array_less", "array_almost_equal_nulp", "almost_equal"):
        with ka.testing.assert_raises(AssertionError):
            getattr(ka.testing, f"assert_{assertion}")(x + 1, x)


def test_rare_functions_load_when_numpy_or_the_program_first_asks():
    program = """
import sys, numpy as np
earlier = set(sys.modules)
import karray as ka
x = ka.arange(4, dtype=ka.float32) * ka.pi
added = set(sys.modules) - earlier
assert ka.meshgrid and ka.errstate and ka.set_printoptions
assert not {"karray.api.manipulation.padding", "karray.lang.frontend.calls"} & sys.modules.keys()
assert not {"llvmlite", "pathlib", "logging", "hashlib"} & added
with ka.profile() as p:
    assert type(np.pad(x, 1)) is ka.ndarray
assert not p.fallbacks and ka.roll.__module__ == "karray"
assert "karray.api.namespace.lazy_modules" not in sys.modules
from karray import *
assert pad is ka.pad and linalg.norm and {"kernel", "sum", "special"} <= set(dir(ka))
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_each_rare_function_is_listed_with_its_module():
    program = """
import importlib, pkgutil, sys, karray
from karray.api.host.extras import HOMES
from karray.api.host.mirroring import MIRRORS
eager = set(MIRRORS)
for home, names in HOMES.items():
    own = set(getattr(importlib.import_module(home), "__all__", ()))
    mirrored = {original.__name__ for original in MIRRORS.keys() - eager}
    assert own <= names <= own | mirrored, (home, own - names, names - own - mirrored)
    unlisted = mirrored.difference(*(HOMES[name] for name in HOMES if name in sys.modules))
    assert not unlisted, (home, unlisted)
known = set(MIRRORS)
for module in pkgutil.walk_packages(karray.api.__path__, "karray.api."):
    importlib.import_module(module.name)
assert not MIRRORS.keys() - known, MIRRORS.keys() - known
extras = vars(sys.modules["karray.api.namespace.lazy_modules"])
assert not {name for name in extras if name[0] != "_"}.difference(*HOMES.values())
"""
    subprocess.run([sys.executable, "-c", program], check=True)
