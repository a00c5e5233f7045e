"""On `cpu`, libraries take karray's arrays and numbers for NumPy's, and answer as for those."""

import datetime
import decimal
import io
import sqlite3
import statistics

import astropy.units as u
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy as sp
from sklearn import cluster, model_selection, svm

import karray as ka

LINES = [
    # Numbers
    "k[1] in pd.Series([5, 6]).index, pd.Series(x).iloc[: x.argmax()].size, pd.Series(x).at[k[2]]",
    "statistics.mean(x), decimal.Decimal(x.sum()), datetime.timedelta(seconds=x.max())",
    "sqlite3.connect(':memory:').execute('select ?', (x.mean(),)).fetchone()",
    "x.sum() + 1e-9 == pytest.approx(18), x == pytest.approx(x + 1e-9)",
    "[cluster.KMeans(n, random_state=0).fit(A).labels_ for n in k[2:4]]",
    # Arrays
    "A - sp.sparse.csr_matrix(A), (sp.sparse.csr_array(A) / (A + 1)).toarray()",
    "sp.sparse.csr_matrix(A).todense() * A, A @ sp.sparse.csr_array(A)",
    "A == sp.sparse.csr_array(A)",
    "sp.sparse.linalg.cg(A.T @ A, x[:4])[0], pd.factorize(k)[0]",
    "model_selection.GridSearchCV(svm.SVC(), {'C': x}, cv=2).fit(A, k[:4] % 2).best_params_",
    "sp.ndimage.binary_dilation(A > 3, output=(out := xp.zeros((4, 4), bool))), out",
    "stored(x)[x > 1], stored(x)[k[:2]]",
    "isinstance(sp.ndimage.sobel(A), xp.ndarray)",
    # Units
    "xp.concatenate([x * u.m, x * u.km]), xp.where(x > 1, x * u.m, x * u.km), x * (x * u.m)",
    "xp.interp(1500 * u.m, x * u.km, x), xp.linspace(1 * u.m, 1 * u.km, 3), x @ (x * u.m)",
    "xp.sin(x * u.deg), xp.linalg.norm(x * u.m), xp.full_like(x * u.m, 1 * u.km)",
    # Generators
    "sp.stats.qmc.Sobol(2, rng=xp.random.default_rng(0)).random(4)",
    "cluster.KMeans(2, random_state=xp.random.RandomState(0)).fit(A).labels_",
]


def stored(x):
    return h5py.File(io.BytesIO(), "w").create_dataset("x", data=x)


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("small", [0, 24576])
@pytest.mark.parametrize("line", LINES)
def test_the_answer_is_that_for_numpy(line, small, configure):
    def printed(xp):
        names = {"xp": xp, "x": xp.linspace(0.5, 4, 8), "k": xp.arange(8)}
        names["A"] = xp.eye(4) * 3 + xp.arange(16.0).reshape(4, 4) / 16
        modules = datetime, decimal, sqlite3, statistics, pytest, cluster, model_selection, svm
        names |= {module.__name__.rpartition(".")[2]: module for module in modules}
        return repr(eval(line, names | {"pd": pd, "sp": sp, "u": u, "stored": stored}))

    configure(small=small, fallback="allow")
    assert printed(ka) == printed(np)
