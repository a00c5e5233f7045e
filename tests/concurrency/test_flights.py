"""Threads keep working while another thread's kernel runs, unless they need its arrays."""

import threading

import numpy as np
import pytest

import karray as ka
from karray import native
from karray.backends.cpu import flights
from tests.concurrency.points import Other
from tests.concurrency.processes import python
from tests.concurrency.races import THREADS, together
from tests.support import assert_same, compiled_only

SIZE = 2**22


@compiled_only
@pytest.mark.parametrize("long", ["ka.sin(y[:, None] * y).sum()", "spin[1](y)"])
def test_work_goes_on_beside_a_kernel_that_would_take_hours(tmp_path, long):
    program = f"""
        from karray.backends.cpu import flights

        @ka.kernel
        def spin(a):
            for _ in range(10**15):
                a[0] = ka.sin(a[0]) + 1

        y, x = ka.array(np.arange(4e6)), ka.array(np.ones(500_000))
        threading.Thread(target=lambda: {long}, daemon=True).start()
        while not flights.running:
            time.sleep(0.001)
        x[1:] = x[:-1] * 2
        print(x.sum(), ka.sort(x)[0], len(flights.running), flush=True)
        os._exit(0)
    """
    assert python(program, tmp_path) == ["999999.0 1.0 1"]


def test_one_devices_lock_does_not_stop_another_device():
    x = ka.array(np.ones(10), device="opencl")
    with ka.Device("cpu").lock:
        (other := Other(lambda: assert_same(x + 1, np.full(10, 2.0)))).start()
        other.finish()


@compiled_only
@pytest.mark.parametrize(
    "meanwhile",
    ["b[-1] = 9", "b[...] = 9", "np.asarray(b)[-1] = 9", "t += 1", "t[-1]", "u = t + 1; u.max()"],
)
@pytest.mark.parametrize("launching", ["a[...] = t", "ka.evaluate(t)", "ka.evaluate(t.cumsum())"])
def test_a_deferred_value_stays_right_while_a_kernel_uses_it(launching, meanwhile):
    """Under NumPy `t` would be in memory, so only a write to `t` itself would race."""
    met = 0
    for _ in range(200):
        scope = {"ka": ka, "np": np, **{name: ka.array(np.ones(SIZE)) for name in "ab"}}
        scope["t"] = scope["a"] * 2 + scope["b"]
        (other := Other(lambda scope=scope: exec(launching, scope))).start()
        while not flights.running and other.is_alive():
            pass
        met += bool(flights.running)
        exec(meanwhile, scope)
        other.finish()
        assert (np.array(scope["t"]) == (4 if "+=" in meanwhile else 3)).all()
        assert (np.array(scope.get("u", 4)) == 4).all()
        if launching.startswith("a") and "+=" not in meanwhile:
            assert (np.array(scope["a"]) == 3).all()
        if met == 2:
            return
    raise AssertionError("the threads never met")


def test_threads_that_share_the_pool_each_get_their_whole_result():
    x = ka.array(np.arange(SIZE // 4))

    def work(number):
        return {int((x * number + step).sum()) - step * x.size for step in range(20)}

    total = int(np.arange(SIZE // 4).sum())
    assert together(work) == [{total * number} for number in range(THREADS)]


def test_the_lock_is_reentrant_and_exclusive():
    lock, inside, order = native.Lock(), [], []

    def work(number):
        for _ in range(200):
            with lock, lock:
                inside.append(number)
                threading.Event().wait(1e-6)
                assert inside == [number]
                order.append(inside.pop())

    together(work)
    assert len(order) == 200 * THREADS
    with pytest.raises(RuntimeError):
        lock.release()
