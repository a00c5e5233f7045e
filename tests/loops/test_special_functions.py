"""Compiled loops call SciPy's own special functions, with SciPy's bits and errors."""

import warnings

import numpy as np
import pytest
from scipy import special

from karray.interop import as_numpy
from karray.loops import known
from tests.loops.running import Program

pytestmark = pytest.mark.usefixtures("no_disk_cache")

NAMES = known._OF_SCIPY.split()
VALUES = "[0.3, 2.5, 0.0, -1.0, 7.0, 800.0, -800.0, np.inf, np.nan, 1e-310, 1.0, -0.5]"


def calls(names, operand):
    return ", ".join(
        f"special.{name}({', '.join(operand.format(n) for n in range(getattr(special, name).nin))})"
        for name in names
    )


@pytest.mark.parametrize("first", range(0, len(NAMES), 15))
def test_every_function_has_scipys_bits_and_never_warns(first):
    program = Program(
        f"from scipy import special\na, out = np.array({VALUES}), []\nfor i in range(144):\n"
        f"  out.append(({calls(NAMES[first : first + 15], 'a[i // 12**{} % 12]')},))"
    )
    assert not program.differences()
    assert program.native_turns == [144]
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
        warnings.simplefilter("always")
        exec(program.written, {"np": np})
    assert not caught


@pytest.mark.parametrize(
    "operand",
    ["i", "i / 7", "a[i:]", "a[::-2].astype('f4')", "k[i]", "k[:i]", "a.reshape(3, -1)", "big * i"],
)
def test_each_kind_of_operand(operand):
    program = Program(
        f"from scipy import special\na, k, out = np.array({VALUES}), np.arange(9), []\n"
        "big = np.linspace(-3, 3, 20_000)\nfor i in range(6):\n"
        f"  last = {calls(['expit', 'gammaln', 'erf', 'log1p', 'xlogy', 'digamma'], operand)}"
    )
    assert not program.differences()
    assert program.native_turns == [6]


LOOP = """
from scipy import special
from scipy.special import gammaln
x = np.zeros(9)
with special.errstate(singular={!r}):
    for i in range(9):
        x[i] = i
        x[i] += gammaln(6.0 - i)
"""


def test_an_error_that_scipy_raises_comes_from_the_right_line():
    program = Program(LOOP.format("raise"))
    assert program.on_numpy()["the error"][0] is special.SpecialFunctionError
    assert not program.differences()
    assert program.native_turns == [6]


@pytest.mark.parametrize("is_compiled_first", [False, True])
def test_a_loop_stays_in_python_while_scipy_is_to_warn(is_compiled_first):
    program = Program(LOOP.replace("{!r}", "how"))
    if is_compiled_first:
        assert not program.differences(how="ignore")
    with pytest.warns(special.SpecialFunctionWarning) as caught:
        exec(program.code, {"np": as_numpy.facade(np), "how": "warn"})
    assert [each.lineno for each in caught] == [8] * 3
    assert program.native_turns == [9 * is_compiled_first]
