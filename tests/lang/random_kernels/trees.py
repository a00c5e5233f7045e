"""Source text as a tree, and the smaller trees that a failing one is reduced through.

Whatever keeps a kernel well defined, such as an index's `%` or a loop's counter, is part of a
template. So no reduction makes a race, an access out of bounds or an endless loop.
"""

import textwrap
from typing import Any, NamedTuple


class Code(NamedTuple):
    """A statement, or an expression of a `kind`: a scalar type, or a tuple of them."""

    template: str
    parts: tuple = ()
    kind: Any = None

    def __str__(self):
        return self.template.format(*self.parts)


class Block(NamedTuple):
    parts: tuple

    def __str__(self):
        return textwrap.indent("\n".join(map(str, self.parts)) or "pass", "    ")


class Module(Block):
    def __str__(self):
        return "\n\n".join(map(str, self.parts))


def spelled(kind):
    return f"np.{kind.__name__}" if kind.__module__ == "numpy" else kind.__name__


def _descendants(tree):
    for part in tree.parts:
        yield part
        yield from _descendants(part)


def _replacements(part):
    """What may stand in the place of one part, as a sequence of parts."""
    if isinstance(part, Block):
        return
    if part.kind is None:
        yield ()
        if part.template.startswith(("if", "for", "while")):
            yield from (inner.parts for inner in part.parts if isinstance(inner, Block))
    elif part.parts:
        if not isinstance(part.kind, tuple):
            one = "True" if part.kind is object else f"{spelled(part.kind)}(1)"
            yield (Code(one, (), part.kind),)
        yield from ((inner,) for inner in _descendants(part) if inner.kind == part.kind)


def reduced(tree, still_fails):
    """Take each smaller tree that `still_fails`, from the last part to the first."""
    for place in reversed(range(len(tree.parts))):

        def having(*parts, tree=tree, place=place):
            return tree._replace(parts=(*tree.parts[:place], *parts, *tree.parts[place + 1 :]))

        candidates = (having(*parts) for parts in _replacements(tree.parts[place]))
        tree = next(filter(still_fails, candidates), None) or having(
            reduced(tree.parts[place], lambda part: still_fails(having(part)))
        )
    return tree
