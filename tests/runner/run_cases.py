"""Writes what each `case_` function of a file returns. Usage: run_cases.py FILE REPORT"""

import importlib
import json
import runpy
import sys
import traceback
from pathlib import Path

numpy = importlib.import_module("numpy")


def plain(value):
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if not isinstance(value, numpy.ndarray | numpy.generic | float):
        return value
    array = numpy.array(value)
    # Math functions and sums differ in their last bits.
    rounded = (
        array.round(6 if array.dtype.char in "dD" else 3) + 0 if array.dtype.kind in "fc" else array
    )
    return rounded.tolist(), str(array.dtype)


def outcome(case):
    try:
        return repr(plain(case()))
    except Exception:
        return traceback.format_exc()


if __name__ == "__main__":
    names = runpy.run_path(sys.argv[1])
    found = {name: outcome(case) for name, case in names.items() if name.startswith("case_")}
    Path(sys.argv[2]).write_text(json.dumps(found))
