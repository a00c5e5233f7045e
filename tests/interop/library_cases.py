"""Plain NumPy code that uses other libraries. A case must return what it does on NumPy."""

import concurrent.futures as cf
import functools
import io
from multiprocessing.pool import ThreadPool

import cloudpickle
import cv2
import dask.array as da
import einops
import h5py
import imageio.v3 as iio
import joblib
import matplotlib.pyplot as plt
import networkx as nx
import numba
import numexpr as ne
import numpy as np
import pandas as pd
import pywt
import scipy as sp
import shapely
import skimage as ski
import statsmodels.api as sm
import statsmodels.formula.api as smf
import sympy
import tifffile
import xarray as xr
from astropy import convolution, table, wcs
from astropy.io import fits
from PIL import Image
from sklearn import base, ensemble, neighbors, pipeline, svm, utils
from sklearn import linear_model as lm
from sklearn import model_selection as ms
from sklearn import preprocessing as pp

x, k = np.linspace(0.5, 4, 8), np.arange(8)
A = np.eye(4) * 3 + np.arange(16.0).reshape(4, 4) / 16
big = np.arange(400_000) / 2
img = (np.arange(64 * 64).reshape(64, 64) * 7 % 251).astype(np.uint8)
X = np.random.default_rng(0).normal(size=(60, 3))
y = (X[:, 0] > 0).astype(int)


def case_opencv_filters():
    return (
        cv2.GaussianBlur(img, (5, 5), 1).sum(),
        cv2.resize(img / 2, (8, 8)),
        cv2.Canny(img, 50, 150).sum(),
    )


def case_opencv_contours():
    c, _ = cv2.findContours((img > 200).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    out = np.zeros_like(img)
    cv2.drawContours(out, c, -1, 255)
    return (out.sum(), sorted(map(cv2.contourArea, c))[-3:], max(c, key=cv2.contourArea).shape)


def case_opencv_sort_keys():
    c = [np.array([[0, 0], [9, 0], [9, n]], np.int32) for n in (3, 7, 5)]
    return (
        sorted(c, key=cv2.contourArea)[0],
        min(c, key=cv2.contourArea),
        c.sort(key=cv2.contourArea),
    )


def case_opencv_lists():
    return (
        cv2.merge([img, img + 1, img * 2]).sum(),
        cv2.hconcat([img, img]).shape,
        cv2.calcHist([img], [0], None, [4], [0, 256]),
    )


def case_opencv_draws_into_a_view():
    z = np.zeros((20, 20, 3), np.uint8)
    r = cv2.rectangle(z[5:], (1, 1), (4, 4), (1, 2, 3), -1)
    cv2.fillPoly(z, [np.array([[0, 0], [5, 0], [0, 5]])], (9, 9, 9))
    return (z.sum(), r.shape)


def case_opencv_destination():
    d = np.empty_like(img)
    r = cv2.add(img, img, dst=d)
    return (r is d, d.sum(), cv2.imdecode(cv2.imencode(".png", img)[1], 0).sum())


def case_opencv_partials():
    f = functools.partial(cv2.blur, ksize=(3, 3))
    g = functools.partial(cv2.blur, img)
    return (f(img).sum(), g((3, 3)).sum())


def case_opencv_in_an_executor():
    return list(cf.ThreadPoolExecutor(2).map(cv2.countNonZero, [img, img * 0]))


def case_opencv_in_attributes():
    class P:
        def __init__(self):
            self.op = cv2.createCLAHE().apply
            self.m = cv2.mean

        def run(self, a):
            return (self.op(a).sum(), self.m(a))

    p = P()
    return (p.run(img), p.m(img), {"f": cv2.mean}["f"](img))


def case_opencv_properties():
    kf = cv2.KalmanFilter(2, 1)
    kf.transitionMatrix = np.eye(2, dtype=np.float32) * 2
    kf.statePost = np.ones((2, 1), np.float32)
    return kf.predict()


def case_opencv_in_a_pool():
    return ThreadPool(2).map(cv2.countNonZero, [img, img])


def case_opencv_reduced():
    return functools.reduce(cv2.bitwise_or, [img, img // 2]).sum()


def case_curve_fit():
    return sp.optimize.curve_fit(lambda t, a, b: a * np.exp(-b * t), x, 2 * np.exp(-x / 2))[
        0
    ].round(4)


def case_least_squares():
    return sp.optimize.least_squares(
        lambda p: np.array([p[0] - 1, p[1] ** 2 - 4]),
        np.ones(2) * 3,
        method="lm",
        jac=lambda p: np.array([[1, 0], [0, 2 * p[1]]]),
    ).x.round(4)


def case_minimize():
    return [
        sp.optimize.minimize(
            lambda v: (np.sum((v - x) ** 2), 2 * (v - x)), np.zeros(8), jac=True, method=m
        ).x.round(3)
        for m in ("BFGS", "TNC", "SLSQP", "L-BFGS-B", "CG", "Newton-CG")
    ]


def case_constraints():
    return sp.optimize.minimize(
        lambda v: v @ v,
        np.ones(2),
        method="SLSQP",
        constraints=[
            {
                "type": "eq",
                "fun": lambda v: np.array([v[0] - 1]),
                "jac": lambda v: np.array([[1.0, 0]]),
            }
        ],
    ).x.round(4)


def case_roots():
    return (
        sp.optimize.fsolve(lambda v: np.array([v[0] ** 2 - 2, v[1] - 1]), np.ones(2)),
        sp.optimize.root(lambda v: np.cos(v) - v, np.ones(2), method="broyden1").x.round(4),
    )


def case_linear_programs():
    return (
        sp.optimize.linprog(-x[:2], A_ub=A[:2, :2], b_ub=x[:2]).x,
        sp.optimize.linear_sum_assignment(A),
        sp.optimize.nnls(A, x[:4])[0],
    )


def case_solve_ivp():
    return [
        sp.integrate.solve_ivp(
            lambda t, v: np.array([v[1], -v[0]]), (0, 1), np.array([1.0, 0]), method=m, t_eval=x[:2]
        ).y.round(4)
        for m in ("RK45", "LSODA", "BDF", "Radau")
    ]


def case_odeint_and_quad():
    return (
        sp.integrate.odeint(lambda v, t: -A @ v, np.ones(4), x).round(5),
        sp.integrate.quad(np.sin, 0, 1)[0],
        sp.integrate.quad_vec(lambda t: x * t, 0, 1)[0],
    )


def case_vode():
    r = sp.integrate.ode(lambda t, v: -np.asarray(v) * x[:2]).set_integrator("vode")
    r.set_initial_value(np.ones(2))
    return r.integrate(1).round(4)


def case_solve_bvp():
    return (
        sp.integrate.solve_bvp(
            lambda t, v: np.vstack([v[1], -v[0]]),
            lambda a, b: np.array([a[0], b[0] - 1]),
            np.linspace(0, 1, 5),
            np.zeros((2, 5)),
        )
        .sol(0.5)
        .round(3)
    )


def case_linear_operator():
    class Op(sp.sparse.linalg.LinearOperator):
        def __init__(self):
            super().__init__(float, (4, 4))

        def _matvec(self, v):
            return np.dot(A + A.T, v)

    return (
        sp.sparse.linalg.eigsh(Op(), 1, v0=np.ones(4))[0],
        sp.sparse.linalg.gmres(Op(), x[:4])[0].round(4),
        Op() @ x[:4],
    )


def case_sparse_solvers():
    return (
        sp.sparse.linalg.factorized(sp.sparse.csc_array(A))(x[:4]),
        sp.sparse.linalg.spsolve(sp.sparse.csr_array(A), x[:4]),
        sp.sparse.linalg.spilu(sp.sparse.csc_array(A)).solve(A),
    )


def case_sparse_shares_its_data():
    d = np.ones(4)
    S = sp.sparse.csr_array((d, np.arange(4, dtype=np.int32), np.arange(5, dtype=np.int32)))
    d *= 3
    S.data[0] = 7
    return (S @ x[:4], d, x[:4] @ S)


def case_sparse_subscripts():
    S = sp.sparse.csr_array(A)
    S.data = S.data * np.arange(16)
    return (S.sum(0), S[k[:2]].toarray(), S[:, x[:4] > 1].toarray(), sp.sparse.csgraph.dijkstra(A))


def case_ndimage_output():
    out = np.zeros((64, 64))
    later = out + 1
    sp.ndimage.gaussian_filter(img, 2, output=out)
    return (out.sum(), later.sum())


def case_ndimage_callbacks():
    return (
        sp.ndimage.generic_filter(A, np.median, 2),
        sp.ndimage.label(img > 200)[1],
        sp.ndimage.map_coordinates(A, np.ones((2, 2)) / 2),
        sp.ndimage.geometric_transform(A, lambda c: (c[0] / 2, c[1])),
    )


def case_a_kept_grid():
    g = np.zeros((3, 3))
    f = sp.interpolate.RegularGridInterpolator((k[:3], k[:3]), g)
    g += 2
    a = f([0.5, 0.5])
    g[0, 0] = 10
    return (a, f([0.5, 0.5]))


def case_splines():
    return (
        sp.interpolate.CubicSpline(x, np.sin(x))(x + 0.1),
        sp.interpolate.splev(x, sp.interpolate.splrep(x, x**2)),
        sp.interpolate.griddata(X[:, :2], X[:, 2], np.zeros((1, 2))),
        sp.interpolate.RectBivariateSpline(x[:4], x[:4], A)(1, 1),
    )


def case_spatial():
    t = sp.spatial.cKDTree(X)
    return (
        t.query(X[:2], 2),
        t.query_ball_point(X[0], 0.5),
        sp.spatial.ConvexHull(X).volume,
        sp.spatial.distance.cdist(X[:2], X[:2], lambda a, b: np.abs(a - b).sum()),
    )


def case_lapack_overwrites():
    F = np.asfortranarray(A)
    sp.linalg.lapack.dgetrf(F, overwrite_a=True)
    v = x.copy()
    sp.linalg.blas.daxpy(x, v, a=2)
    return (F, v, sp.linalg.expm(A / 9), sp.linalg.solve_banded((0, 0), x[None], x))


def case_signal():
    return (
        sp.signal.sosfiltfilt(sp.signal.butter(2, 0.1, output="sos"), big[:99])[:3],
        sp.signal.find_peaks(np.sin(big[:99]))[0],
        sp.signal.welch(np.sin(big))[1][:3],
        sp.signal.medfilt2d(img).sum(),
    )


def case_generator_in_scipy():
    r = np.random.default_rng(1)
    return (
        sp.stats.norm.rvs(size=3, random_state=r),
        r.random(),
        sp.stats.bootstrap((x,), np.mean, n_resamples=50, rng=r).standard_error,
        sp.stats.gaussian_kde(x)(x),
        r.normal(),
    )


def case_random_state_in_scipy():
    r = np.random.RandomState(1)
    r.randn()
    return (
        sp.stats.norm.rvs(size=2, random_state=r),
        r.randn(),
        r.permutation(x),
        isinstance(r, np.random.RandomState),
        np.random.RandomState(k).rand(),
    )


def case_a_distribution():
    class D(sp.stats.rv_continuous):
        def _pdf(self, t):
            return np.exp(-t * t / 2) / np.sqrt(2 * np.pi)

    return D().cdf(x[:2]).round(5)


def case_matlab_files():
    f = io.BytesIO()
    sp.io.savemat(f, {"a": A, "s": {"k": k}})
    f.seek(0)
    m = sp.io.loadmat(f)
    return (m["a"] * 2, m["s"]["k"][0, 0])


def case_wave_files():
    f = io.BytesIO()
    sp.io.wavfile.write(f, 8000, big[:99].astype(np.int16))
    f.seek(0)
    return sp.io.wavfile.read(f)


def case_clusters_and_special():
    return (
        sp.cluster.hierarchy.fcluster(sp.cluster.hierarchy.linkage(X), 3, "maxclust"),
        sp.cluster.vq.kmeans2(X, X[:2])[0],
        sp.special.jv(k, x),
        sp.fft.dct(x),
        sp.special.erf(big).sum(),
    )


def case_query_sees_the_callers_variables():
    s, lim = 2.0, x[3]  # noqa: F841
    return (pd.DataFrame({"a": x}).query("a > @s and a > @lim").values, pd.eval("x * 2 + k"))


def case_pandas_aggregations():
    df = pd.DataFrame({"a": x, "g": k % 2})
    df["b"] = np.where(df.a > 2, x, -x)
    df.loc[x > 3, "a"] = np.zeros(2)
    return (
        df.groupby("g").agg(np.mean).values,
        df.apply(np.sum).values,
        df.a.rolling(2).apply(lambda w: np.dot(w, x[:2]), raw=True).values,
    )


def case_pandas_callbacks_and_operators():
    df = pd.DataFrame({"a": x, "g": k % 2})
    return (
        df.groupby("g").a.transform(lambda v: np.cumsum(v.to_numpy())).values,
        df.assign(c=lambda d: np.arange(8)).c.values,
        (df.a * x).values,
        (x + df.a).values,
        df.index[k[:2]].values,
        (df.a == x).all(),
    )


def case_pandas_attributes():
    df = pd.DataFrame(A)
    df.columns = np.arange(4) * 2
    df.index = x[:4]
    df.iloc[:, 0] += x[:4]
    return (
        df.to_csv(),
        pd.cut(x, np.array([0, 2, 5])).codes,
        pd.to_datetime(k, unit="s").values,
        pd.Series(k).map(np.sqrt).values,
    )


def case_pandas_shares():
    v = np.zeros(3)
    s = pd.Series(v, copy=False)
    v += 1
    return (s.values, pd.crosstab(k % 2, k % 3).values, pd.MultiIndex.from_arrays([k, k]).codes[0])


def case_classifiers():
    return [
        m.fit(X, y).predict(X[:5])
        for m in (
            ensemble.RandomForestClassifier(5, random_state=np.random.RandomState(0)),
            ensemble.HistGradientBoostingClassifier(max_iter=3),
            neighbors.KNeighborsClassifier(),
            svm.SVC(kernel=lambda a, b: np.dot(a, b.T)),
        )
    ]


def case_a_transformer():
    class T(base.TransformerMixin, base.BaseEstimator):
        def fit(self, X, y=None):
            self.m_ = np.mean(X, axis=0)
            return self

        def transform(self, X):
            return np.tanh(X - self.m_)

    return ms.cross_val_score(
        pipeline.make_pipeline(
            T(), pp.FunctionTransformer(np.abs), lm.SGDClassifier(random_state=0)
        ),
        X,
        y,
        cv=2,
    )


def case_scaling_in_place():
    Z = X.copy()
    pp.scale(Z, copy=False)
    return (Z[0], utils.shuffle(x, k, random_state=0), utils.check_array(X) is X)


def case_splits():
    return (
        [(X[a].sum(), y[b].sum()) for a, b in ms.KFold(2).split(X)],
        ms.train_test_split(x, k, random_state=0),
    )


def case_hdf5():
    f = h5py.File(io.BytesIO(), "w")
    d = f.create_dataset("x", data=X)
    d[k[:2]] = np.ones((2, 3))
    d.attrs["a"] = k
    d[...] += 1
    return (d[:2], d[y > 0][:1], d.attrs["a"], np.mean(d), np.array(d).shape)


def case_pillow():
    i = Image.fromarray(np.dstack([img] * 3))
    a = np.array(i)
    a[0] = 1
    return (np.asarray(i.rotate(30)).sum(), a.sum(), np.asarray(i).flags.writeable)


def case_image_filters():
    return (
        ski.filters.sobel(img).sum(),
        ski.measure.label(img > 128).max(),
        ski.segmentation.slic(img, 4, channel_axis=None).max(),
        ski.transform.warp(img, lambda c: c + np.array([1, 2])).sum(),
        ski.morphology.skeletonize(img > 99).sum(),
    )


def case_image_drawing():
    z = np.zeros((9, 9))
    z[ski.draw.disk((4, 4), 3)] = 1
    ski.segmentation.flood_fill(z, (0, 0), 5, in_place=True)
    return (
        z,
        ski.measure.regionprops(ski.measure.label(z == 1))[0].centroid,
        ski.util.view_as_blocks(z, (3, 3)).shape,
    )


def case_image_blocks():
    z = np.zeros((4, 4))
    b = ski.util.view_as_blocks(z, (2, 2))
    b[0, 1] += 3
    z += 1
    return (z, b[0, 1])


def case_plots():
    fig, ax = plt.subplots()
    ax.imshow(img)
    ax.contour(img)
    ax.quiver(x, x, x, x)
    ax.hist(big)
    ax.scatter(x, x, c=x, s=k)
    ax.streamplot(x[:4], x[:4], A, A)
    ax.tricontour(*X.T)
    fig.canvas.draw()
    return np.asarray(fig.canvas.buffer_rgba()).sum()


def case_surface_plots():
    fig = plt.figure()
    ax = fig.add_subplot(projection="3d")
    ax.plot_surface(A, A.T, A * 2)
    ax.voxels(np.ones((2, 2, 2), bool))
    fig.canvas.draw()
    return (np.asarray(fig.canvas.buffer_rgba()).sum(), plt.cm.viridis(x / 4))


def case_statsmodels():
    return (
        sm.OLS(y, sm.add_constant(X)).fit().params,
        sm.tsa.ARIMA(X[:, 0], order=(1, 0, 0)).fit().params.round(3),
        sm.nonparametric.lowess(X[:, 0], X[:, 1])[:2],
    )


def case_formulas():
    return smf.ols("a ~ np.log(b)", pd.DataFrame({"a": k, "b": x})).fit().params.values


def case_networkx():
    G = nx.from_numpy_array(A)
    return (
        nx.to_numpy_array(G) @ x[:4],
        nx.spring_layout(G, seed=np.random.RandomState(0))[0],
        nx.pagerank(G),
    )


def case_sympy():
    t = sympy.Symbol("t")
    return (
        sympy.lambdify(t, sympy.sin(t) * sympy.besselj(0, t))(x),
        sympy.lambdify(t, t**2, np)(x),
        str(sympy.Matrix(k.reshape(2, 4))),
        np.array(sympy.eye(2), dtype=float),
    )


def case_shapely():
    p = shapely.Polygon(X[:3, :2])
    return (
        p.area,
        shapely.contains_xy(p, X[:5, 0], X[:5, 1]),
        shapely.get_coordinates(shapely.transform(p, lambda c: c * np.array([2, 3]))),
        shapely.area(shapely.buffer(shapely.points(X[:2, :2]), x[:2])),
    )


def case_wavelets():
    c = pywt.wavedec(big[:32], "db2", level=2)
    c[1] *= 0
    c[2] = np.zeros_like(c[2])
    return (pywt.waverec(c, "db2"), pywt.dwt2(A, "haar")[1])


def case_numexpr():
    o = np.zeros(8)
    ne.evaluate("x * 2 + k", out=o)
    return (o, ne.evaluate("sum(big)"))


def case_astropy():
    f = io.BytesIO()
    fits.writeto(f, A)
    f.seek(0)
    d = fits.getdata(f)
    return (
        d * 2,
        table.Table({"a": x})[x > 3]["a"].data,
        convolution.convolve(x, k[:3]),
        wcs.WCS(naxis=2).wcs_pix2world(A[:, :2], 0),
    )


def case_numba_functions():
    @numba.njit
    def inner(v):
        return np.sum(v * v)

    @numba.njit(parallel=True)
    def f(a, out):
        for i in numba.prange(len(a)):
            out[i] = inner(a[i]) + np.linalg.norm(a[i].copy()) + np.random.rand() * 0
        return np.zeros_like(out)

    o = np.zeros(4)
    return (f(A, o), o)


def case_numba_classes():
    @numba.vectorize
    def g(a):
        return np.exp(a).real

    @numba.experimental.jitclass([("v", numba.float64[:])])
    class C:
        def __init__(self, v):
            self.v = v

        def bump(self, by):
            self.v[:] += by
            return self.v.sum()

    v = np.zeros(3)
    c = C(v)
    c.bump(1)
    v += 1
    return (g(x), c.bump(v), v, numba.njit(lambda r: r.random(2))(np.random.default_rng(0)))


def case_joblib():
    def work(a):
        return np.sin(a).sum() + sp.linalg.norm(a)

    return (joblib.Parallel(2)(joblib.delayed(work)(a) for a in (x, big[:99])), joblib.hash(x))


def case_xarray():
    d = xr.DataArray(X, dims=("a", "b"), coords={"a": np.arange(60.0)})
    return (
        d.rolling(a=3).mean().values[2],
        d.interp(a=x).values[0],
        d.groupby(d.a % 2).mean().values,
        d.to_pandas().shape,
        type(d.plot()).__name__,
        d.where(d > 0).sum().item(),
    )


def case_dask():
    d = da.from_array(X, 20)
    return (
        (d.T @ d).compute(),
        d.map_blocks(np.sin).mean().compute(),
        da.linalg.svd(d.rechunk((20, 3)))[1].compute(),
        d.map_overlap(lambda b: sp.ndimage.uniform_filter(b), 1).sum().compute(),
    )


def case_einops():
    return (einops.reduce(A, "a b -> a", "sum"), einops.rearrange([x, x], "a b -> (b a)"))


def case_image_files():
    f = io.BytesIO()
    tifffile.imwrite(f, (a for a in (img, img + 1)), shape=(2, 64, 64), dtype="u1")
    f.seek(0)
    return (
        tifffile.imread(f).sum(),
        iio.imread(iio.imwrite("<bytes>", img, extension=".png")).sum(),
    )


def case_masked_and_polynomial():
    v = np.zeros(3)
    m = np.ma.array(v, mask=[0, 1, 0])
    m += 1
    v *= 4
    return (
        v,
        m.filled(9),
        np.polynomial.Polynomial.fit(x, x**2, 2)(x),
        np.poly1d(x)(k),
        np.matrix(A).I,
    )


def case_cloudpickle():
    stored = cloudpickle.dumps(lambda v: sp.linalg.norm(np.sin(v) * x))
    return (b"karray" in stored.replace(b"by karray", b""), cloudpickle.loads(stored)(k))


def case_packed_output():
    r = np.zeros(3, [("i", "i4"), ("x", "f8")])
    sp.ndimage.uniform_filter1d(x[:3], 2, output=r["x"])
    return (r["x"], pd.DataFrame(r).values, r["x"] + 1)


def case_a_librarys_function_that_another_applies():
    blurred = da.from_array(img, 32).map_blocks(cv2.blur, (3, 3), dtype=img.dtype)
    labelled = xr.apply_ufunc(cv2.blur, xr.DataArray(img), kwargs={"ksize": (3, 3)})
    counts = joblib.Parallel(1)(joblib.delayed(cv2.countNonZero)(img * n) for n in (0, 1))
    return blurred.sum().compute(), labelled.values.sum(), counts


def case_netcdf():
    data = xr.Dataset({"v": (("a", "b"), A * 2)}, coords={"a": x[:4]})
    data.to_netcdf("data.nc", engine="netcdf4")
    return xr.load_dataset("data.nc").v.values


def case_a_column_made_writable():
    series = pd.Series(x)
    values = series.to_numpy()
    values.flags.writeable = True
    values[0] = 9
    alone = pd.Series([1.0, 2.0]).to_numpy()
    before, alone.flags.writeable = alone * 2, True
    alone[0] = 3
    return series.values, before, alone
