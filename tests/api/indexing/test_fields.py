"""Fields of packed records, lists of fields and reinterpreted bytes are live, writable views."""

import gc

import numpy as np
import pytest

import karray as ka
from karray import lang
from karray.dispatch.memory import sharing
from tests.support import assert_same

RECORD = np.dtype(
    [
        ("id", "i4"),
        ("x", "f8"),
        ("y", "f8"),
        ("flag", "?"),
        ("m", "f4", (2, 2)),
        ("inner", [("n", "i1"), ("z", "c8"), ("h", "i2")]),
        ("k", "i2"),
    ]
)
SHAPE = (6, 10)


def _records(dtype=RECORD):
    def fill(part):
        for name in part.dtype.names or ():
            fill(part[name])
        if not part.dtype.names:
            part[...] = rng.integers(0, 50, part.shape)

    rng = np.random.default_rng(0)
    fill(r := np.zeros(SHAPE, dtype))
    return r


# `x`, `turned` and `z` are views that were taken before the statement, and `late` is pending.
SETUP = "x, turned, z = r['x'], r.T[::-2]['x'], r['inner']['z']; late = x * 2 + r['id']"
STATEMENTS = [
    "r['x'] = 3",
    "r['x'] += 1",
    "x[2:, ::3] = x[:4, :4] * 2",
    "x[5, 9] = -1; turned[4, 0] = -2; r[0, 0] = r[5, 9]",
    "r['x'][1:] = r['x'][:-1]",
    "r[1:] = r[:-1]",
    "x.reshape(-1)[7:11] = 5; x.T[3] = 6",
    "x.ravel()[:] = 0; xp.ascontiguousarray(x)[...] = 0; x[:, :4].reshape(-1)[:] = 0; x += 1",
    "xp.add(r['y'], r['id'], out=x); xp.add(turned, 1, out=turned, where=turned > 40)",
    "x.sort(axis=0)",
    "x[x > 20] *= -1; turned[turned > 9] = xp.arange((turned > 9).sum())",
    "x[[4, 1, 4], [0, 2, 0]] = [7, 8, 9]; xp.add.at(x, ([1, 1], [2, 2]), 1)",
    "r[[1, 2]] = r[[2, 0]]; r[r['id'] > 25] = r[0, 0]",
    "r['m'][..., 1, :] *= 2; kept = r['m'][::2, 3]",
    "z.imag = x; r['inner']['z'][2] += 1j; kept = r['inner']; kept[0] = kept[1]",
    "kept = r[3, 4]['x']; r[3, 4]['x'] = 1; r[3, 5]['inner']['z'] += 2; r[0, 0]['m'][1] = 4",
    "r[0, 0]['k'], r[0, 1]['k'] = r[0, 1]['k'], r[0, 0]['k']",
    "r[0, 0]['flag'], r[0, 1]['flag'] = False, r[0, 0]['flag']",
    "kept = r[['id', 'x']]; kept[1:] = kept[:-1]; kept[0, 0] = (1, 2.5); r['id'] += 1",
    "kept = r[['k', 'x']]; kept[[0, 2]] = kept[[5, 4]]; kept[x > 30] = (7, 8); kept['x'] -= 1",
    "r[['id', 'x']][1, 2] = (1, 2.5); r[1][['y', 'k']].flat[3] = (4, 5); r['id'] += 1",
    "kept = r[::-1].copy(); r[['x', 'k']] = kept[['x', 'k']]",
    "kept = r.view('u1'); kept[:, 4:12] = 0; x[0] += 1",
    "kept = r.view('u1')[:, 4:20].view('f8'); kept[1:] += 1; r['y'] = 2",
    "kept = r.view([('a', 'i4'), ('b', 'f8', 2), ('c', 'u1', 30)]); kept['b'] *= 2; x[3] = 1",
    "kept = x[:, :1].view('i4'); kept[2] = 0; r['x'][4] = 9",
    "kept = r[:0]['x']; kept[...] = 1; r['y'] = x",
]


def _run(statement, dtype=RECORD):
    found = []
    for xp in (np, ka):
        names = {"xp": xp, "r": xp.array(_records(dtype)), "kept": xp.zeros(1)}
        exec(SETUP, names)
        with ka.profile() as profile:
            exec(statement, names)
        found.append(names)
    for name in ("late", "x", "turned", "z", "kept", "r"):
        assert_same(found[1][name], found[0][name], label=name)
    return profile


@pytest.mark.parametrize("statement", STATEMENTS)
def test_writes_show_in_the_records_and_in_every_view(device, statement):
    # On the CPU, NumPy computes on a field that is not aligned.
    assert _run(statement).launches or device == "cpu"


@pytest.mark.parametrize("statement", STATEMENTS)
def test_small_records_on_the_cpu(configure, statement):
    configure(small=10**4)
    _run(statement)


def test_a_pending_reader_keeps_its_values_after_the_field_is_dropped(device):
    r = ka.zeros(9, RECORD)
    before = r["x"] + 1
    gc.collect()
    with ka.profile() as profile:
        r["flag"] = True
    assert len(profile.launches) == 1
    r["x"] = 5
    assert_same(before, np.ones(9))
    assert_same(r["x"], np.full(9, 5.0))


def test_a_field_of_read_only_records_is_read_only(device):
    r = ka.zeros(9, RECORD)
    x, frozen = r["x"], ka.broadcast_to(r, (2, 9))
    for write in (lambda: frozen["x"].fill(1), lambda: frozen.__setitem__("x", 1)):
        with pytest.raises(ValueError, match="read-only"):
            write()
    shown = frozen["x"]
    x[...] = 2
    assert_same(shown, np.full((2, 9), 2.0))


def test_fields_share_memory_as_numpys_do(device):
    def pairs(r):
        x = r["x"]
        views = r, r[1::2], x, x[::2, ::-1], x.reshape(-1)[11:12], r["y"], r["inner"]["z"].imag
        return [(a, b) for a in views for b in views]

    ours = [bool(ka.shares_memory(*pair)) for pair in pairs(ka.array(_records()))]
    assert ours == [np.shares_memory(*pair) for pair in pairs(_records())]


def test_a_kernel_writes_several_fields_at_once():
    @ka.kernel
    def step(flag, x, y, even):
        i, j = lang.index()
        flag[i, j], x[i, j] = True, y[i, j] + 1
        y[i, j] = -1
        if i == 0:
            even[i, j] = 7

    a = _records()
    r = ka.array(a, device="cpu@nvidia")
    whole = r["x"]
    step[3, 10](r["flag"], r[1::2]["x"], r["y"], whole)
    a["flag"][:3], a["x"][1::2], a["x"][0] = True, a["y"][:3] + 1, 7
    a["y"][:3] = -1
    assert_same(r, a)
    assert_same(whole, a["x"])


@pytest.mark.parametrize("align", [False, True])
def test_a_kernel_that_writes_some_fields_leaves_the_others(device, align):
    @ka.kernel
    def label(some):
        i, j = lang.index()
        some[i, j] = (i, True, j)

    a = _records(np.dtype(RECORD.descr, align=align))
    r = ka.array(a)
    x = r["x"]
    label[SHAPE](r[["x", "flag", "k"]])
    (a["x"], a["k"]), a["flag"] = np.indices(SHAPE), True
    assert_same(r, a)
    assert_same(x, a["x"])


def test_an_interrupted_write_still_reaches_the_field(monkeypatch):
    r = ka.zeros(9, RECORD, device="cpu@nvidia")
    x = r["x"]

    def interrupt(_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr("karray.dispatch.memory.writes.update_twins", interrupt)
    with pytest.raises(KeyboardInterrupt):
        x[...] = 1
    assert_same(np.array(r)["x"], np.ones(9))


def test_an_unaligned_field_is_not_lent_to_another_library():
    x = ka.zeros(9, RECORD, device="cpu@nvidia")["x"]
    with pytest.raises(BufferError, match="copy it first"):
        sharing.lend(x.graph_view)
