"""Runs a program, and pickles what it printed, its arrays, and what karray did meanwhile.

Usage: python -m karray run watch_program.py REPORT PROGRAM [ARGUMENTS]
"""

import ast
import contextlib
import io
import pickle
import runpy
import sys
import traceback
from pathlib import Path

import numpy as np

from karray.launch import events


class Watcher(events.Profile):
    """Also notes the transfers that are made from inside any of the program's loops."""

    def __init__(self, program):
        super().__init__()
        self.program, self.in_loops = program, []
        nodes = ast.walk(ast.parse(Path(program).read_text()))
        loops = [node for node in nodes if isinstance(node, ast.For | ast.While)]
        self.lines = {n for loop in loops for n in range(loop.body[0].lineno, loop.end_lineno + 1)}

    def record(self, event):
        super().record(event)
        if isinstance(event, events.Transfer):
            stack = traceback.walk_stack(sys._getframe())
            lines = [line for frame, line in stack if frame.f_code.co_filename == self.program]
            if self.lines.intersection(lines):
                self.in_loops.append((lines[0], event.nbytes))


report, sys.argv[:] = sys.argv[1], sys.argv[2:]
with Watcher(sys.argv[0]) as watcher, contextlib.redirect_stdout(io.StringIO()) as printed:
    names = runpy.run_path(sys.argv[0], run_name="__main__")
arrays = {name: x for name, x in names.items() if isinstance(x, np.ndarray) and x.ndim}
seen = {
    "printed": printed.getvalue(),
    "arrays": {name: x.__array__() for name, x in arrays.items()},
    "homes": {str(x.device) for x in arrays.values()},
    "launched on": {launch.device for launch in watcher.launches},
    "fallbacks": [fallback.name for fallback in watcher.fallbacks],
    "transfers in loops": watcher.in_loops,
}
Path(report).write_bytes(pickle.dumps(seen))
