"""Unedited programs that use other libraries, under the runner and in a Jupyter kernel."""

import re

import nbclient
import nbformat

from tests.runner.processes import HERE, RUN, differences, python

ROOT = HERE.parents[1]


def test_libraries_answer_as_they_do_on_numpy(place, tmp_path):
    variables = {"MPLBACKEND": "Agg", "OMP_NUM_THREADS": "1", "KARRAY_SMALL": "24576"}
    report = differences(tmp_path, ROOT / "tests/interop/library_cases.py", place, variables)
    assert not report, report


def test_a_formula_on_an_array_from_hdf5_is_one_kernel(place, tmp_path):
    script = """
        import h5py, karray as ka, numpy as np
        with h5py.File("data.h5", "w") as file:
            file["x"] = np.ones((3, 400_000))
            stored = file["x"]
            row = stored[1]
            for x in (stored[:], stored[()], stored[np.arange(2)], np.asarray(stored), row):
                with ka.profile() as profile:
                    ka.evaluate(y := np.sqrt(x * x + 3) - x / 2)
                print(len(profile.launches), len(profile.transfers), y.device, y.max())
    """
    result = python(
        tmp_path, *RUN, "--device", place, "s.py", s=script, variables={"KARRAY_SMALL": ""}
    )
    assert result == (0, f"1 0 {place} 1.5\n" * 5, "")


def test_xarray_dask_and_einops_keep_karrays_arrays(tmp_path):
    script = """
        import dask.array, einops, numpy as np, xarray
        x = np.ones((4, 4))
        labelled, chunked = xarray.DataArray(x) * 2, dask.array.from_array(x, 2) + 1
        turned = einops.rearrange(x, "a b -> b a")
        print(labelled.data.device, chunked.compute().device, turned.device)
    """
    result = python(tmp_path, *RUN, "--device", "cpu@nvidia", "s.py", s=script)
    assert result == (0, "cpu@nvidia cpu@nvidia cpu@nvidia\n", "")


def test_scikit_learn_keeps_them_where_it_dispatches(tmp_path):
    script = """
        import numpy as np, sklearn
        from sklearn import preprocessing, tree
        x = np.arange(12.0).reshape(4, 3)
        print(type(preprocessing.MinMaxScaler().fit(x).scale_).__module__)
        sklearn.set_config(array_api_dispatch=True)
        print(type(preprocessing.MinMaxScaler().fit(x).scale_).__module__)
        print(tree.DecisionTreeClassifier().fit(x, np.arange(4)).predict(x))
    """
    result = python(tmp_path, *RUN, "s.py", s=script, variables={"SCIPY_ARRAY_API": "1"})
    assert result == (0, "numpy\nkarray\n[0 1 2 3]\n", "")


def test_coverage_reports_the_same_lines_and_branches(tmp_path):
    script = """
        import numpy as np, scipy.linalg
        def size(x):
            if x.sum() > 9:
                return 0
            return (
                scipy.linalg
                .norm(x)
            )
        for n in (1, 2):
            size(np.ones(n))
    """

    def report(*launcher):
        assert (
            python(tmp_path, "-m", "coverage", "run", "--branch", *launcher, "s.py", s=script)[0]
            == 0
        )
        return python(tmp_path, "-m", "coverage", "report", "-m", "--include", "s.py")[1]

    expected = report()
    assert re.search(r"s.py +\d+ +1 .* 5\n", expected)
    assert report(*RUN) == expected


def outputs(notebook, directory):
    """Each code cell's source, and all that it shows."""
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": directory}}).execute()
    return {cell.source: cell.outputs for cell in notebook.cells if cell.cell_type == "code"}


def test_the_example_notebook(tmp_path):
    notebook = nbformat.read(ROOT / "examples/notebook.ipynb", 4)
    _, (made,), (typo,), (fit,), (plot,), (*_, timing), (profile,) = outputs(
        notebook, tmp_path
    ).values()
    assert made.data["text/plain"] == "karray.Array"
    assert typo.ename == "AttributeError" and "karray/" not in "".join(typo.traceback)
    assert fit.text == "[2.  0.3 4. ]\n"
    assert "image/png" in plot.data
    assert "per loop" in timing.text
    assert re.search(r"In\[7\]:3 .*launches: \d.*spread = ", profile.text)
    assert re.search(r"In\[7\]:4 +1 +polyfit fell back", profile.text)


def test_the_magics_time_the_work_and_cells_have_the_boundary(tmp_path):
    (tmp_path / "script.py").write_text("import cv2, numpy\nprint(cv2.countNonZero(numpy.ones(3)))")
    counted = "with ka.profile() as profile:\n    {}\nprint(len(profile.launches))"
    cells = [
        "import numpy as np",
        "%load_ext karray",
        "import cv2, karray as ka\nx = np.ones(10**6)\nka.evaluate(x)\nbox = {}",
        counted.format("%timeit -q -n 2 -r 3 x * 2 + 1"),
        counted.format("%timeit -q -n 2 -r 3 y = x * 2; y = y + 1"),
        counted.format("%timeit -q -n 2 -r 3 box.update(y=x * 2)"),
        counted.format("%time y = x * 2 + 1"),
        counted.format("y = x * 2 + 1"),
        "%%time\nz = x + 1\ncv2.countNonZero(z)",
        "import asyncio\nawait asyncio.sleep(0)\nprint(cv2.countNonZero(x))",
        "%run script.py",
    ]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    shown = [each[-1] for each in outputs(notebook, tmp_path).values() if each]
    last = [(x.get("text") or x.data["text/plain"]).split()[-1] for x in shown]
    assert last == ["6", "6", "6", "1", "0", "1000000", "1000000", "3"]
