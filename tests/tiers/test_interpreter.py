"""The interpreter handles any layout, and gives NumPy's bits for exact work."""

import numpy as np
import pytest

import karray as ka
from karray.tiers import instructions
from tests.concurrency.processes import python
from tests.support import DTYPES, assert_same, compare, sample

# Rows that are joined, rows of one tile, and rows of several; each in more than one workgroup.
SHAPES = [(1,), (17,), (20_001,), (7000, 3), (300, 97), (9, 2500), (31, 5, 3, 61), (40, 1, 2, 130)]
VIEWS = {
    "dense": lambda x: x,
    "backwards": lambda x: x[..., ::-1],
    "transposed": lambda x: x.T.copy().T,
    "with gaps": lambda x: x.repeat(2, -1)[..., 1::2],
    "first row": lambda x: x[:1],
    "first column": lambda x: x[..., :1],
}


def interpreted(function, *inputs):
    profile = compare(function, *inputs)
    assert "interpret" in {launch.name for launch in profile.launches}
    assert not any(launch.source for launch in profile.launches), "a kernel was generated"


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_operands_and_results_of_any_layout(shape, view):
    def results(xp, a, b, c):
        x = VIEWS[view](a)
        target = c[..., ::-1]
        target[...] = xp.where(x > b, x * 2 - b, xp.maximum(b, 0.5))
        return x.astype("f4") + b, (x < 0) | (b > 1), c

    interpreted(results, *(sample(shape, seed=seed) for seed in range(3)))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_elements_of_every_size_are_moved_and_selected(dtype):
    def results(xp, a, b, mask, places):
        filled, updated, scattered = a.copy(), a.copy(), a.copy()
        xp.asarray(filled)[1:, 2:] = b[0, 0]
        updated[mask] = b[mask]
        scattered[places, places] = b[0, : len(places)]
        return filled, updated, scattered, xp.where(mask, a, b[0]), a[mask], a[places], a[:, places]

    a, b = (sample((150, 70), dtype, seed) for seed in range(2))
    interpreted(results, a, b, sample(a.shape, bool), np.arange(-20, 40, 3))


@pytest.mark.parametrize("width", [15, 16, 17, 32, 33, 63, 64, 65, 128, 129])
def test_short_rows_of_any_length_are_copied_whole(width):
    def results(xp, a, b, c):
        c[:, :, 1:] = a[:, None] - b
        return c

    interpreted(results, *(sample(s, "u1") for s in ((50, width), (7, width), (50, 7, width + 1))))


def test_a_store_comes_after_all_that_reads_its_target():
    def results(xp, a, b):
        before, doubled = a.copy(), a * 2
        a += doubled * b
        return before, doubled, a

    interpreted(results, sample(30_000), sample(30_000, seed=1))


def test_a_true_byte_is_written_as_one():
    flags = ka.array(np.arange(100, dtype="u1")).view(bool)
    assert_same((flags & flags).view("u1"), (np.arange(100) > 0).astype("u1"))
    assert_same(flags[::-1].astype(bool).view("u1"), (np.arange(100) > 0).astype("u1")[::-1])


def test_positions_need_no_memory():
    interpreted(lambda xp, a: a + xp.arange(9000)[:, None] * 3 + xp.arange(3), sample((9000, 3)))


def test_many_values_alive_at_once_get_smaller_tiles(monkeypatch):
    registers, finished = [], instructions._Writer.finished

    def counted(writer):
        registers.append((done := finished(writer)).registers)
        return done

    def results(xp, a):
        terms = [a[n : n + 9000] for n in range(40)]
        return sum(terms) - sum(terms[::-1]) * 2

    monkeypatch.setattr(instructions._Writer, "finished", counted)
    interpreted(results, sample(9040))
    assert max(registers) > 32


def test_a_chain_reuses_its_registers():
    x = ka.array(sample(3000))
    y = x
    for number in range(90):
        y = y * 0.5 + number if number % 2 else -y
    with ka.profile() as profile:
        ka.evaluate(y)
    assert [launch.name for launch in profile.launches] == ["interpret"]
    assert len(profile.allocations) == 1


def test_a_thread_with_a_small_stack(tmp_path):
    program = """
        from karray import system

        def work():
            terms = [x[n : n + 400_000] for n in range(30)]
            print(float((sum(terms) - sum(terms[::-1])).max()))

        x = ka.array(np.arange(400_030.0))
        # The C library allows no smaller stack on Arm.
        threading.stack_size((128 if system.ARCHITECTURE == "aarch64" else 64) * 1024)
        threading.Thread(target=work).start()
    """
    assert python(program, tmp_path, KARRAY_COMPILE="needed") == ["0.0"]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_chains_of_every_width_in_place_and_at_every_end_of_a_block(dtype):
    def results(xp, a, b, flags):
        found = []
        for size in (1, 47, 48, 49, 383, 384, 385, 1000):
            x, y, chosen = a[:size].copy(), b[:size], flags[:size]
            larger, square = xp.maximum(x * y - 3, -y), (y - x) ** 2
            test = (x <= larger) & ~chosen | (x + y < 3) ^ (square != y)
            x += xp.where(test, 7 - larger, xp.minimum(y, square)) * chosen
            found += x, test, larger.astype(bool)
        return found

    interpreted(results, sample(1000, dtype), sample(1000, dtype, 1), sample(1000, bool))


@pytest.mark.parametrize("shape", [(30_000,), (60, 500), (3000, 10)], ids=str)
def test_a_store_skips_what_lies_outside_its_mask(shape):
    mask = np.zeros(30_000, bool)
    mask[[3, 5000, 29_999]] = mask[9013:17_777] = True

    def results(xp, a, b, mask):
        a[mask] = a[mask] * b[mask] + 1
        b[..., 1:][mask[..., :-1]] = 2
        return a, b

    interpreted(results, sample(shape), sample(shape, seed=1), mask.reshape(shape))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "i4", "u4", "i8", "u8"])
def test_remainders_by_one_integer(dtype):
    limits = np.iinfo(dtype)
    a = np.random.default_rng(0).integers(limits.min, limits.max, 300, dtype, endpoint=True)
    a[:3] = limits.min, limits.max, 0
    divisors = [0, 1, 4, 7, limits.max, *([-1, -7, limits.min] if limits.min else [])]
    with np.errstate(all="ignore"):
        interpreted(lambda xp, x: tuple(x % a.dtype.type(each) for each in divisors), a)
