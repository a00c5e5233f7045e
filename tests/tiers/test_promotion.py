"""When an expression gets its kernel, and on which thread."""

import sys
import threading

import numpy as np
import pytest

import karray as ka
from karray.launch import background
from karray.launch.device import CPU
from karray.settings import Settings, settings
from karray.tiers import promotion
from tests.concurrency.processes import python
from tests.support import assert_same, sample

SIZE = 400_000


@pytest.fixture(autouse=True)
def _empty_disk_cache(configure, tmp_path, _from_parts, monkeypatch):
    # Whether earlier tests have loaded LLVM must not matter.
    monkeypatch.setattr(promotion, "LOADING_NS", 0)
    configure(compile="hot", cache_dir=str(tmp_path))


@pytest.fixture
def compilers(monkeypatch):
    """The thread of each compilation."""
    threads, compile_source = [], CPU.engine.backend.compile

    def watched(source):
        threads.append(threading.current_thread())
        return compile_source(source)

    monkeypatch.setattr(CPU.engine.backend, "compile", watched)
    return threads


def launched(function, *arrays):
    with ka.profile() as profile:
        ka.evaluate(function(*arrays))
    return [launch.name for launch in profile.launches]


def formula(x):
    return ka.exp(-x * x) * 3 + x


def heat_up(function, x):
    for _ in range(1000):
        assert launched(function, x) == ["interpret"]
        if background.is_busy():
            return
    pytest.fail("it never became hot")


def test_forcing_kernels_forces_fused_ones(monkeypatch):
    monkeypatch.delenv("KARRAY_SMALL", raising=False)
    assert Settings().compile == "hot"
    monkeypatch.setenv("KARRAY_SMALL", "0")
    assert Settings().compile == "always"
    monkeypatch.setenv("KARRAY_COMPILE", "sometimes")
    with pytest.raises(ValueError, match="KARRAY_COMPILE must be one of"):
        Settings()


def test_a_loop_goes_on_while_its_kernel_compiles_and_then_takes_it(compilers):
    x = ka.array(sample(SIZE))
    expected, interval = np.array(formula(x)), sys.getswitchinterval()
    with background.turn:
        heat_up(formula, x)
        assert launched(formula, x) == ["interpret"]
    background.wait()
    assert launched(formula, x) == ["map_tiles"]
    assert_same(formula(x), expected)
    assert len(compilers) == 1 and compilers[0] is not threading.current_thread()
    assert sys.getswitchinterval() == interval
    # Another shape uses the kernel at once.
    assert launched(formula, x[:1000]) == ["map_tiles"]


def test_all_shapes_of_an_expression_heat_it_together(compilers):
    x = ka.array(sample(SIZE))
    for end in range(SIZE - 130, SIZE):
        ka.evaluate(formula(x[:end]))
    background.wait()
    assert len(compilers) == 1


def test_what_a_kernel_would_not_improve_stays_interpreted_far_longer(compilers):
    x = ka.array(sample(SIZE))
    for _ in range(200):
        x.sum(), ka.evaluate(x + x)
    background.wait()
    assert not compilers


def test_a_kernel_on_disk_is_taken_without_heating_up(compilers):
    x = ka.array(sample(SIZE))
    with background.turn:
        heat_up(formula, x)
    background.wait()
    ka.clear_caches()
    # The first launch has not yet lost as much time as looking for the kernel costs.
    assert [launched(formula, x) for _ in range(2)] == [["interpret"], ["map_tiles"]]
    assert len(compilers) == 1


def test_expressions_that_never_repeat_compile_nothing(compilers):
    rng, columns = np.random.default_rng(0), [ka.array(sample(50_000, seed=n)) for n in range(12)]
    for _ in range(60):
        float(sum(columns[n] for n in rng.integers(12, size=8)).max())
    for width in range(1, 40):
        float(columns[0][: 1200 * width].reshape(-1, width).mean(1).std())
    background.wait()
    assert not compilers


def test_work_that_repays_its_kernel_at_once_waits_for_it(compilers, configure):
    configure(num_threads=1)
    x = ka.array(sample(9000))
    assert launched(lambda: ka.sin(x[:, None] * x) > 0) == ["map_tiles"]
    assert compilers == [threading.current_thread()]


def test_a_chain_too_large_for_its_temporary_is_fused():
    x = ka.array(sample(5000))
    with ka.profile() as profile:
        ka.evaluate((x[:, None] * x).sum(1))
    assert [launch.name for launch in profile.launches] == ["reduce_along_lanes"]
    assert sum(each.nbytes for each in profile.allocations) < 10**6


def test_what_has_no_parts_is_compiled_at_once():
    x = ka.array(sample(100))
    assert launched(ka.vectorize(lambda a: a * a + 1), x) == ["map_tiles"]


def test_other_devices_have_no_tiers():
    x = ka.array(sample(100), device="cpu@nvidia")
    assert launched(lambda: x + 1) == ["map_packs"]


def test_the_parts_go_on_if_the_compiler_has_no_memory(monkeypatch):
    def refuse(_):
        raise MemoryError

    monkeypatch.setattr(CPU.engine.backend, "compile", refuse)
    x = ka.array(sample(SIZE))
    with background.turn:
        heat_up(formula, x)
    background.wait()
    for _ in range(200):
        assert launched(formula, x) == ["interpret"] and not background.is_busy()


HOT_LOOP = f"""
    from karray.launch import background

    def step():
        with ka.profile() as profile:
            ka.evaluate(ka.exp(-x * x) * 3 + x)
        return profile.launches[0].name

    x = ka.array(np.arange({SIZE}.0))
    while not background.is_busy():
        step()
"""


def defaults(program, directory):
    return python(program, directory, KARRAY_CACHE_DIR=settings.cache_dir)


def test_a_fork_while_a_kernel_compiles(tmp_path):
    program = f"""{HOT_LOOP}
    child = os.fork()
    while step() == "interpret":
        pass
    # The compiler still works on both sides.
    works = int(ka.vectorize(lambda a: a + child)(x)[0]) == child
    print(*([os.waitpid(child, 0)[1]] if child else []), works)
    """
    assert defaults(program, tmp_path) == ["True", "0 True"]


def test_an_exit_while_a_kernel_compiles_keeps_it_for_the_next_run(tmp_path):
    until_begun = """
    while background.turn.acquire(blocking=False):
        background.turn.release()
        time.sleep(0.001)
    """
    assert defaults(HOT_LOOP + until_begun, tmp_path) == []
    again = HOT_LOOP.replace(
        "while not background.is_busy():\n        step()", "step(), print(step())"
    )
    assert defaults(again, tmp_path) == ["map_tiles"]


@pytest.mark.parametrize(("size", "is_interpreted"), [(12_000, False), (60_000, True)])
def test_numpy_gets_what_only_a_kernel_would_gain_on_until_that_is_compiled(
    configure, monkeypatch, size, is_interpreted
):
    def names_of_launches(rounds):
        with ka.profile() as profile:
            for _ in range(rounds):
                b[1:-1] = 0.3 * (a[:-2] + a[1:-1] + a[2:])
        return [launch.name for launch in profile.launches]

    configure(small=24576, small_when_hot=2048)
    a, b = ka.array(sample(size)), ka.array(sample(size))
    monkeypatch.setattr(promotion, "COMPILE_NS", float("inf"))
    names = names_of_launches(3000)
    assert set(names) == {"interpret"} and (len(names) > 300) == is_interpreted
    # The few interpreted runs alone would not lose this much.
    monkeypatch.setattr(promotion, "COMPILE_NS", 12_000_000)
    names_of_launches(3000)
    background.wait()
    names_of_launches(1500)
    names = names_of_launches(100)
    assert len(names) == 100 and "interpret" not in names
