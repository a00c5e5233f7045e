"""Small calls reach NumPy in few steps, and what comes back is karray's in every respect."""

import inspect

import numpy as np
import pytest

import karray as ka
from karray.api.base import entries
from karray.api.host import mirroring, small_calls
from tests.support import assert_same, sample

pytestmark = pytest.mark.parametrize("regime", ["small"], indirect=True)


def test_constants_keep_their_values_and_types(agree):
    agree("""
        a * 0.0, a * -0.0, 0 * a, -0.0 * a, a + math.nan, a * math.inf, a * 2, a * 2.0, a * True
        a + 2, f + 2, i + 2, u + 2, a + 2.0, f + 2.0, i + 2.0, z + 2.0, 2 - a, 2 - f, 2 - u
        a + 2**53, a + (2**53 + 1), a < 2**64, a ** 2, abs(a) ** 0.5, 2 ** a, a ** -1, a == 1
        [v * (n + 0.5) for n in range(300)]
        np.float64(2) * a[0, 0], np.float32(2) / a[0, 0], np.float32(2) - f[0], np.float64(2) + k[0]
        a - a[0, 0], a[0, 0] - a, a < a[0, 0], o * o, o * 2, -o, o - a[0, 0], 1j * a[0, 0], v - o
    """)


def test_results_follow_shapes_that_change(agree):
    agree("""
        c = a + a; c.shape = 4, 3; c + c, c.T + a, c[:, :1] + c[0], c[:, :1] + c[1]
        c = v + v; c.resize((2, 2)); c + c, c + v[:2]
    """)


def test_ranges_and_deques_are_operands_as_lists_are(agree, refuse):
    agree("""
        r = range(4); xp.array(r), xp.sum(r), xp.array([r, r]), xp.minimum(v, r), v + r
        xp.column_stack((v, range(4))), xp.array(range(0)), xp.zeros(range(1, 3)), xp.ndim(range(9))
        xp.isscalar(range(2**70)), xp.tile(range(2), 2), xp.where(v > 0, range(4), 9)
        q = __import__("collections").deque([1.5, v[0], 2]); xp.mean(q), xp.array(q), xp.diff(q)
        q = __import__("collections").deque([v, v * 2]); xp.array(q), xp.stack(q), xp.mean(q, 0)
        a[0] = range(4); a[:, 1] = range(3, 0, -1); u[:2] = range(254, 256); v[[0, 1]] = range(2)
    """)
    refuse("""
        u[:2] = range(255, 257)  # out of bounds
        a[0] = range(3)  # broadcast
        a[0, 0] = range(1)  # sequence
    """)


def test_bounds_by_name_and_shapes_as_arrays(agree):
    agree("""
        a.clip(min=0), a.clip(max=v), xp.clip(i, a_min=1, a_max=2), xp.zeros(xp.array([2, 3]))
        xp.broadcast_shapes((1, 2), (3, 1)), xp.binary_repr(5, 4), xp.base_repr(5, 3)
    """)


def test_scalars_as_indices(agree):
    agree("""
        a[k[0], k[2]], a[k[1], :k[0]], a[k[0]], v[u[0]], a[None, k[0], ...], a[np.uint8(1), k[0]]
        a[m[0, 0]], a[1, m[0, 1]], v[i[0, 1]]
        a[k[0], k[2]] = 1; a[k[1], :k[0]] = v[0]; v[i[0, 1]] += 1; b[k[0]] = [1, 2, 3, 4]
        a[k[0]][...] = 7; [row.fill(x) for row, x in zip(b, v)]
    """)


@pytest.mark.parametrize(
    "write",
    [
        lambda x: ka.expand_dims(x[:4], 0).__setitem__(..., 5),
        lambda x: ka.einsum("i->i", x[:4]).__iadd__(4),
        lambda x: ka.copyto(x[:4], 5),
        lambda x: ka.put(x[:4], 0, 5),
        lambda x: ka.place(x[:4], [True] * 4, 5),
        lambda x: ka.put_along_axis(x[:4], ka.arange(4), 5, 0),
        lambda x: ka.add(x[:4], 4, x[:4]),
        lambda x: ka.cumsum(ka.full(4, 5.0), 0, None, x[:4]),
        lambda x: next(iter(x.reshape(-1, 4))).fill(5),
    ],
)
def test_small_writes_come_after_pending_readers(regime, configure, write):
    configure(small=8)
    x = ka.array(np.ones(16))
    doubled = x * 2
    write(x)
    assert_same(doubled, np.full(16, 2.0))
    assert x[0] == 5


def test_numpy_is_never_handed_an_output_unawares(regime):
    ka.median, ka.linalg  # noqa: B018 (loads every function)
    for original, ours in mirroring.MIRRORS.items():
        while isinstance(ours, entries.Wrapper) and type(ours) is not small_calls.ShortPath:
            ours = ours.general
        if type(ours) is small_calls.ShortPath:
            names = mirroring._positional(original)[: ours._positional]
            assert small_calls.NOT_FOR_NUMPY.isdisjoint(names), original
            assert inspect.signature(mirroring.MIRRORS[original]).parameters


def test_large_results_of_small_operands_stay_pending(regime, configure):
    configure(small=17)
    line = ka.arange(16.0)
    column = line[:, None]
    results = [
        *(line + column, line + column, ka.add(line, column), ka.where(line, column, 0)),
        *(ka.clip(line, column, 9), ka.outer(line, line), ka.add.outer(line, line)),
        *(ka.zeros((16, 16)), ka.ones_like(line, shape=256), ka.arange(1, 5, 0.01), ka.eye(30)),
    ]
    assert all(ka.explain(result) for result in results)


def test_the_threshold_and_the_default_device_apply_at_once(regime, configure, array_scalars):
    x = ka.ones(4) + 1
    with ka.default_device("cpu@nvidia") as device:
        made = ka.zeros(x.size), ka.array([x[0]]), ka.array([1]), ka.sqrt(2.0), ka.add(1, 2)
    assert {each.device for each in made} == {device}
    configure(small=0)
    assert all(map(ka.explain, (x + x, x * 2, 2 * x, -x, ka.exp(x), x[0] + x[1])))


@pytest.mark.parametrize("read", [list, lambda x: [x[n] for n in range(len(x))]])
def test_a_loop_over_a_pending_array_launches_little(regime, configure, read):
    configure(small=8)
    with ka.profile() as profile:
        elements = [float(element) for element in read(ka.arange(100.0) * 2)]
    assert elements == list(range(0, 200, 2))
    assert len(profile.launches) == 1


def test_tests_of_objects_give_truth_values(agree):
    agree("xp.any([2**70]), xp.all([None, 1]), xp.all([2**70, 3], keepdims=True)")


def test_a_floating_point_error_is_raised_by_the_first_attempt(regime):
    calls = []

    def complain(*_):
        calls.append(1)
        raise FloatingPointError

    with np.errstate(over="call", call=complain), pytest.raises(FloatingPointError):
        ka.copyto(ka.zeros(2, "f4"), ka.full(2, 1e300))
    assert calls == [1]


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("shape", [(), (1,), (2,), (5, 1), (3, 4), (2, 3, 2)])
def test_a_small_pad_finds_the_borders_that_numpy_does(regime, mode, shape):
    a = sample(shape, np.int16)
    for given in np.array(a), np.array(a).T:
        for width in (0, 1, 7):
            ours, theirs = ka.pad(ka.array(given), width, mode), np.pad(given, width, mode)
            assert_same(ours, theirs)
            assert ours.strides == theirs.strides


def test_medium_arrays_are_filled_joined_and_masked_by_numpy(regime, configure):
    configure(small=2000)
    a = sample(7000)
    flags = np.arange(7000) % 3012 == 0
    x, mask = ka.array(a), ka.array(flags)
    with ka.profile() as profile:
        assert_same(ka.zeros_like(x), np.zeros_like(a))
        assert_same(ka.full(7000, 2.5), np.full(7000, 2.5))
        assert_same(ka.stack([x, x]), np.stack([a, a]))
        assert_same(x[mask], a[flags])
    assert not profile.launches
    assert ka.explain(ka.zeros(24000))


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, table: xp.interp(0.3, table, table),
        lambda xp, table: xp.searchsorted(table, [3, 700], side="right"),
        lambda xp, table: table.take([1, 5]),
        lambda xp, table: (xp.put(table, [1, 5], 7), table[:8])[1],
    ],
)
def test_little_work_on_a_large_array_is_numpys_whatever_is_pending(regime, configure, call):
    configure(small=16)
    for is_pending in False, True:
        table = ka.arange(1000.0) * 2 if is_pending else ka.array(np.arange(1000.0) * 2)
        with ka.profile() as profile:
            assert_same(call(ka, table), call(np, np.arange(1000.0) * 2))
        assert len(profile.launches) == is_pending
