"""Reports which of the loops that ran during a profile were compiled, and why others were not."""

import collections
from collections.abc import Callable

from karray.loops import blueprint, runtime, syntax

_TOO_SHORT = "it has not cost the interpreter enough to repay compiling"

Row = tuple[str, int, str]
"""A loop's location, the number of iterations that ran natively, and a remark."""


def _exits(site: runtime.Site, name: Callable[[str, int], str]) -> str:
    """The commonest reason for which native code has left an iteration to Python."""
    counts: collections.Counter[blueprint.Exit] = collections.Counter()
    for program in site.programs:
        for status, count in program.statuses.items():
            if status > blueprint.HANDED_OVER:
                counts[program.blueprint.exits[status - blueprint.HANDED_OVER - 1]] += count
        program.statuses.clear()
    for (reason, *place), count in counts.most_common(1):
        return f"; left to Python {count:,} times at {name(*place)}: {reason}"  # type: ignore[arg-type]
    return ""


def _remark(site: runtime.Site, name: Callable[[str, int], str]) -> str:
    if site.programs:
        return "compiled" + _exits(site, name)
    if site.record and site.record.refusal:
        reason, location = site.record.refusal
        return f"not compiled, because of {name(*location)}: {reason}"
    if objection := syntax.objection_in(site.source.contents[0][site.number]):
        return f"not compiled, because of {name(site.filename, objection[1])}: {objection[0]}"
    return f"not compiled: {site.note or _TOO_SHORT}"


def rows(is_hot: Callable[[str, int, int], bool], name: Callable[[str, int], str]) -> list[Row]:
    """The report's rows, after which the observed loops are forgotten.

    `is_hot` takes a file, and the first and last lines of a loop.
    """
    seen = sorted(runtime.observed.items(), key=lambda pair: (pair[0].filename, pair[0].line))
    runtime.observed.clear()
    ran = [site for site, before in seen if site.native_turns > before]
    found = []
    for site, before in seen:
        is_inside = any(
            outer.filename == site.filename and outer.line < site.line <= outer.last_line
            for outer in ran
        )
        is_warm = site.record is not None or is_hot(site.filename, site.line, site.last_line)
        if site in ran or (is_warm and not is_inside):
            found.append(
                (name(site.filename, site.line), site.native_turns - before, _remark(site, name))
            )
    return found
