"""Syntax trees are compiled whatever other tools have left on their nodes."""

import ast

import numpy as np
import pytest

import karray as ka
from tests.support import assert_same


@pytest.fixture
def _parents_on_shared_nodes():
    """IPython's tracebacks do this. Nodes without fields, such as `Load`, are in every tree."""
    tree = ast.parse("a = -b + c * d < e")
    for node in ast.walk(tree):
        for child in ast.iter_child_nodes(node):
            child.parent = node
            child.unpicklable = (n for n in ())
    yield
    for node in ast.walk(tree):
        vars(node).pop("parent", None)
        vars(node).pop("unpicklable", None)


class Scale:
    __factor = 3

    def apply(self, x):
        def shifted(v, by=1):
            return v + by

        y = shifted(x) * self.__factor
        return -y if y < 9 else y


@pytest.mark.usefixtures("_parents_on_shared_nodes")
def test_a_new_kernel_compiles_after_a_traceback_in_ipython():
    assert hasattr(ast.parse("x", mode="eval").body.ctx, "parent")
    x = np.arange(5)
    assert_same(ka.vectorize(Scale().apply)(ka.array(x)), np.vectorize(Scale().apply)(x))
