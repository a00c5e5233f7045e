"""Random kernels give the bits that plain Python does, and show up faults put in the compiler."""

import inspect
import itertools
import textwrap

import pytest

from karray import lang
from karray.codegen.llvm.groups import _Serialiser
from karray.codegen.llvm.masked import MaskedLanes
from karray.lang import cooperation, loops
from karray.lang.frame import Frame
from tests.lang.random_kernels.cases import case


@pytest.mark.parametrize("batch", range(4))
def test_random_kernels_match_python(device, batch, request):
    spec = request.node.callspec.params["device"]
    count = 15 if spec == "cpu" else 5 if spec.startswith("cpu") else 3
    for seed in range(batch * count, (batch + 1) * count):
        error = case(seed).failure()
        assert not error, f"python -m tests.lang.random_kernels {seed} {seed + 1} --device {spec}"


# What a kernel needs to show each fault, the function that gets it, and the change to its text.
# None of them can make a kernel hang or leave its arrays.
FAULTS = {
    "a loop ends when its first lane does": (
        "while",
        (MaskedLanes, "loop"),
        ('"ne", self.mask, 0', '"eq", self.mask, -1'),
    ),
    "items get the first one's values after a barrier": (
        "lang.barrier",
        (_Serialiser, "restore"),
        ("self.spills[held], item)", "self.spills[held], ir.Constant(ir.INT64, 0))"),
    ),
    "a barrier does nothing": (
        "handed",
        (lang, "barrier"),
        ("current().append(ir.Barrier(global_memory=True))", "pass"),
    ),
    "the items share a private array": (
        "private[",
        (_Serialiser, "private_access"),
        ("item.number if access.buffer in self.crossing else item.lane", "item.ids[2]"),
    ),
    "padding adds to a collective": (
        "_reduce(",
        (cooperation, "_collective"),
        ("builder.active is not None", "False"),
    ),
    "continue leaves the loop": (
        "continue",
        (Frame, "interpret"),
        ("self.names[SKIP] = True", "self.names[SKIP] = self.names[STOP] = True"),
    ),
    "the else of a loop never runs": (
        "else:",
        (loops, "_leave"),
        ("frame.run(node.orelse)", "pass"),
    ),
}


def inject(monkeypatch, fault):
    _, (owner, name), (old, new) = FAULTS[fault]
    function = getattr(owner, name)
    source = textwrap.dedent(inspect.getsource(function))
    assert old in source
    names = {}
    exec(source.replace(old, new), function.__globals__, names)
    monkeypatch.setattr(owner, name, names[name])


def first_failure(feature):
    cases = (x for x in map(case, itertools.count()) if feature in x.source())
    for found in itertools.islice(cases, 40):
        if type(found.failure()) is AssertionError:
            return found
    pytest.fail("no kernel showed the fault")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_compiler_is_noticed(fault):
    with pytest.MonkeyPatch.context() as monkeypatch:
        inject(monkeypatch, fault)
        found = first_failure(FAULTS[fault][0])
    found.check()


def test_a_failing_kernel_is_reduced(monkeypatch):
    inject(monkeypatch, "padding adds to a collective")
    found = first_failure("_reduce(")
    smallest = found.reduced()
    assert type(smallest.failure()) is AssertionError
    assert len(smallest.source()) < len(found.source()) / 2
