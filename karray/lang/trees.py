"""Aggregates: nested tuples whose leaves are scalars."""

from collections.abc import Callable
from typing import Any

from karray.lang.errors import KernelError


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, tuple | list):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]


def map_leaves(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Apply `function` to the matching leaves of trees of one shape."""
    length = _length(tree)
    if any(_length(other) != length for other in others):
        shown = " and ".join(map(repr, (tree, *others)))
        raise KernelError(f"values of different shapes meet here: {shown}; give them one shape")
    if length is None:
        return function(tree, *others)
    mapped = [map_leaves(function, *branches) for branches in zip(tree, *others, strict=True)]
    return tree._make(mapped) if hasattr(tree, "_make") else type(tree)(mapped)


def _length(tree: Any) -> int | None:
    return len(tree) if isinstance(tree, tuple | list) else None
