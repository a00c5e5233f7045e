"""karray's arrays as Dask's chunks, in one process."""

import dask
import dask.array as da
import numpy as np
import pytest
from dask.sizeof import sizeof
from dask.tokenize import tokenize

import karray as ka
from tests.support import DTYPES, assert_same, sample, whole_numbers

CALLS = [
    "(x * 2 + x.T[:6].sum(0)[:, None][:1]).astype('f4')",
    "x.sum()", "x.max(0)", "x.mean(1)", "x.std()", "x.var(0)", "(x > 0).all(1)", "x.prod(0)",
    "da.nansum(x, 0)", "da.nanmean(x)", "da.nanmax(x, 1)", "da.nanvar(x, 1)",
    "x.argmax()", "x.argmin(0)", "da.nanargmax(x, 1)", "x.cumsum(1)",
    "x @ x.T", "da.tensordot(x, x, 2)", "da.einsum('ij,kj->ik', x, x)",
    "da.concatenate([x, x], 1)", "da.stack([x, x])", "x.rechunk((3, 8))", "x.reshape(-1)",
    "x[[5, 0, 3]]", "x[::-1, 1::3]", "x[x > 0]", "da.where(x > 0, x, 0)", "da.clip(x, -1, 1)",
    "da.percentile(x.ravel(), [10, 50])", "da.median(x, 0)", "x.topk(2)",
    "da.histogram(x, 4, (-3, 2))[0]", "da.bincount(abs(x).ravel().astype(int), minlength=4)",
    "x.map_overlap(lambda b: b + np.roll(b, 1, 0), depth=1, boundary='reflect')",
    "da.pad(x, 1)", "da.diff(x)", "da.zeros_like(x) + 1", "da.tril(x)", "chunk + x", "x + chunk",
]  # fmt: skip


@pytest.mark.parametrize("call", CALLS)
def test_results_are_numpys_and_stay_on_the_device(place, call):
    def compute(data):
        result = eval(call, {"da": da, "np": np, "x": da.from_array(data, (4, 4)), "chunk": data})
        return result.compute(scheduler="threads")

    data = whole_numbers((6, 8))
    with ka.profile() as profile:
        actual = compute(ka.array(data, device=place))
    assert (type(actual), actual.device) == (ka.Array, place) or isinstance(actual, np.generic)
    assert profile.launches
    assert_same(actual, compute(data), ulps=4)


def test_to_backend(place):
    with ka.default_device(place), dask.config.set(scheduler="sync"):
        x = da.arange(6, chunks=3).to_backend("karray")
        assert x.compute().device == place
        back = (x + 1).to_backend("numpy").compute()
    assert (type(back), back.tolist()) == (np.ndarray, [1, 2, 3, 4, 5, 6])


@pytest.mark.parametrize("dtype", [*map(DTYPES.__getitem__, (0, 2, -3, -1)), np.dtype("i4,f4")])
def test_a_token_names_the_contents_without_a_host_copy(place, dtype):
    data = np.zeros((50, 60), dtype)
    data[3, 4] = 1
    x = ka.array(data, device=place)
    others = [ka.array(other, device=place) for other in (data[::-1], data.reshape(60, 50))]
    with ka.profile() as profile:
        token = tokenize(x)
        assert token == tokenize(x.copy())
        assert len({token, *map(tokenize, [*others, x[:0], x[0, 0, ...], x[3, 4, ...]])}) == 6
    assert all(transfer.nbytes <= 8 for transfer in profile.transfers)
    x[-1, -1] = x[3, 4]
    assert tokenize(x) != token


def test_sizeof_is_what_a_chunk_holds(place):
    x = ka.array(sample(1000), device=place) * 2
    assert sizeof(x) == 8000
    assert not ka.explain(x), "a pending chunk would hold its inputs as well"
    assert sizeof(ka.broadcast_to(x, (50, 1000))) == 8000
