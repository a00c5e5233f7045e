"""Long loops stay in constant memory, and what is kept for speed is bounded and can be emptied."""

import ctypes
import gc
import itertools
import platform
import sys
import weakref

import numpy as np
import pytest

import karray as ka
from karray import caches
from karray.backends import diskcache
from karray.backends.cl_common import backlog
from karray.backends.cpu import jit, memory, room
from karray.dispatch.fusion import steps
from tests.limits import loops
from tests.support import assert_same, compare, sample


def objects_alive():
    gc.collect()
    # It holds the names of a few thousand attributes.
    sys._clear_type_cache()
    return sys.getallocatedblocks()


@pytest.mark.parametrize("step", loops.STEPS)
def test_a_loop_that_is_never_read_holds_no_more_as_it_goes_on(step):
    expected, steps, counts = np.arange(64.0), 1500, []
    x = ka.array(expected)
    for _ in range(3):
        for _ in range(steps):
            x, expected = step(ka, x), step(np, expected)
        counts.append(objects_alive())
    # The pending graph comes and goes, but a leak of one object a step would show in both rounds.
    assert min(np.diff(counts)) < steps / 2
    assert_same(x, expected)


def test_the_queue_of_a_driver_is_bounded(monkeypatch):
    monkeypatch.setattr(backlog, "_LAUNCHES_PER_MARK", 2)
    x, events = ka.array(sample(100_000), device="opencl"), []
    queued = x.device.engine.backend.backlog
    monkeypatch.setattr(queued, "add", lambda e, add=queued.add: (events.append(e), add(e)))
    for _ in range(30):
        ka.sin(x, out=x)
        assert sum(event.command_execution_status > 0 for event in events) <= 4
    assert len(events) == 30


def test_a_table_and_a_memoized_function_keep_no_more_than_their_limits():
    table, square = caches.Table(10), caches.memoized(10)(lambda n: n * n)
    for n in range(95):
        assert table.keep(n, square(n)) == table.entries[n] == n * n
        assert len(table.entries) <= 10 and square.cache_info().currsize <= 10
    caches.clear()
    assert not table.entries and not square.cache_info().currsize


def test_long_plans_count_as_several(monkeypatch):
    x = ka.array(np.arange(500))
    plans = caches.Table(4)
    monkeypatch.setattr(x.device.engine, "plans", plans)
    for size in range(100, 105):
        ka.evaluate(sum([1] * 70, x[:size]))
        assert 0 < len(plans.entries) <= 2


def test_compiling_keeps_little_of_the_heap():
    class Heap(ctypes.Structure):
        _fields_ = (
            ("before", ctypes.c_size_t * 7),
            ("used", ctypes.c_size_t),
            ("after", ctypes.c_size_t * 2),
        )

    def used_after(count):
        for _ in range(count):
            jit.compile_object("define i32 @f(i32 %a) { ret i32 %a }")
        return heap().used

    heap = ctypes.CFUNCTYPE(Heap)(("mallinfo2", ctypes.CDLL(None)))
    # llvmlite loses 1.5 KB with each pass builder. The median ignores other threads' allocations.
    assert np.median(np.diff([used_after(5) for _ in range(10)])) < 5 * 2500


def executable_bytes():
    """The executable bytes of the mappings that no file backs."""
    with open("/proc/self/maps") as file:
        spans = [line.split()[0].split("-") for line in file if "r-xp" in line and "/" not in line]
    return sum(int(stop, 16) - int(start, 16) for start, stop in spans)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="elsewhere LLVM owns the code")
def test_clearing_unloads_machine_code():
    def work(xp, x):
        return x + 1, x.sum()

    compare(work, np.arange(9))
    loaded = executable_bytes()
    ka.clear_caches()
    cleared = executable_bytes()
    assert cleared < loaded
    assert not compare(work, np.arange(9)).compiles, "they come from the disk"
    assert executable_bytes() > cleared
    ka.clear_caches()
    assert executable_bytes() == cleared


def test_clearing_forgets_every_shape_constant_and_function():
    """A cache that is not registered would keep its entries, and be unbounded for all we know."""
    x, numbers, functions = ka.array(sample(4000)), itertools.count(100), []

    def vary(times):
        for n in itertools.islice(numbers, times):
            part = x[: 8 * n].reshape(8, n)
            part[0] = (part * n).sum(0) / n / 8
            ka.evaluate(part.sum(), np.einsum("ij,ij->i", part, part), part ** (n + 0.25))
        function = eval(f"lambda a, b: a + b * {n // n}")
        functions.append(weakref.ref(function.__code__))
        ka.evaluate(ka.reduce(function, x), ka.vectorize(function)(x, x))
        ka.clear_caches()

    vary(2)
    before = objects_alive()
    vary(100)
    assert objects_alive() - before < 100
    assert [reference() for reference in functions] == [None, None]


def idle_bytes(device):
    backend = device.engine.backend
    if str(device).startswith("opencl"):
        pool = backend._pool
        # The difference also counts what rounding added to the blocks in use.
        return pool.held_blocks and pool.managed_bytes - pool.active_bytes
    if str(device).startswith("sycl"):
        return sum(size * len(spares) for size, spares in backend._spares.items())
    if str(device).startswith("cuda"):
        return sys.modules["cupy"].get_default_memory_pool().free_bytes()
    return sum(block.capacity for block in memory.pool.idle)


def test_clearing_frees_idle_memory_and_leaves_arrays_as_they_are(device):
    ka.clear_caches()
    # CuPy's pool cannot free the rest of a block that it has split for an array that still lives.
    held_by_others = idle_bytes(device) if str(device).startswith("cuda") else 0
    # This fits in no such rest, and is too large for `cuda` to keep outside the pool.
    a = sample(200_000 + held_by_others // 8)
    x = ka.array(a)
    pending = x + 1
    ka.evaluate(x + 2)
    assert idle_bytes(device) >= held_by_others + a.nbytes
    # A reduction's scratch memory may be cut from the block that has just become idle.
    float(x.sum())
    ka.clear_caches()
    assert idle_bytes(device) <= held_by_others
    assert_same(pending, a + 1)


def test_the_disk_cache_is_cleared_only_on_request(configure, tmp_path):
    configure(cache_dir=str(tmp_path))
    key = diskcache.key_of("a compiler", "a source")
    diskcache.write(key, b"code")
    ka.clear_caches()
    assert diskcache.read(key) == b"code"
    ka.clear_caches(disk=True)
    assert diskcache.read(key) is None


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": "4096", "job/step/memory.max": "max"}),
        ("0::/", {"memory.max": "4096"}),
        ("3:cpu,cpuacct:/\n2:memory:/a/b\n0::/", {"memory/memory.limit_in_bytes": "4096"}),
    ],
)
def test_a_containers_limit_is_found(tmp_path, membership, files):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert room.group_limit(str(tmp_path / "membership"), str(tmp_path)) == 4096
    assert room.group_limit(str(tmp_path / "absent"), str(tmp_path)) == sys.maxsize


def test_the_pool_keeps_an_eighth_of_a_containers_memory(monkeypatch):
    monkeypatch.setattr(room, "group_limit", lambda: 24 * 2**16)
    pool = memory._Pool()
    buffers = [pool.take(2**16) for _ in range(10)]
    buffers.clear()
    assert len(pool.idle) == 3


def test_a_result_that_cannot_be_computed_fails_no_other_call(monkeypatch):
    def refusing(roots, *given, plan=steps.planned):
        if any(root is doomed.graph_view.storage for root in roots):
            attempts.append(roots)
            raise MemoryError
        return plan(roots, *given)

    x, attempts = ka.array(np.ones((100, 100))), []
    doomed = x.sum(0)
    with monkeypatch.context() as patch:
        x.device.engine.plans.clear()
        patch.setattr(steps, "planned", refusing)
        # With this many pending sums, the oldest are computed to release their operands.
        sums = [x.sum(1) for _ in range(300)]
    assert attempts
    assert_same(doomed + sums[0], np.full(100, 200.0))


def test_a_library_that_runs_out_of_memory_gets_the_pools(monkeypatch):
    def short_of_memory(a, b, matmul=np.matmul):
        if memory.pool.idle:
            refused.append(a)
            raise MemoryError
        return matmul(a, b)

    a, refused = np.ones((50, 50)), []
    x = ka.array(a)
    memory.allocate(2**16)
    monkeypatch.setattr(np, "matmul", short_of_memory)
    assert_same(x @ x, a * 50)
    assert len(refused) == 1
