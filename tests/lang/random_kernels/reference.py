"""Runs a kernel's source in plain Python on NumPy's scalars, with nothing of karray's.

Each item is a generator that yields at its barriers and collectives.
"""

import ast
import collections
import functools
import itertools
import math
import operator
from types import SimpleNamespace

import numpy as np

_SOURCE_LANES = {
    "shuffle": lambda own, lane: lane,
    "shuffle_down": operator.add,
    "shuffle_up": operator.sub,
    "shuffle_xor": operator.xor,
}
_JOINT = {"barrier", "group_reduce", "group_scan", "subgroup_reduce", "subgroup_scan"}
_UPDATES = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "exchange": lambda old, new: new,
    "cas": lambda old, expected, new: new if old == expected else old,
}


class _Yielding(ast.NodeTransformer):
    """`lang.barrier(...)` becomes `(yield ("barrier", ...))`. Keywords only choose algorithms."""

    def visit_Call(self, call):
        name = getattr(call.func, "attr", None)
        if name not in _JOINT and name not in _SOURCE_LANES:
            return call
        return ast.Yield(ast.Tuple([ast.Constant(name), *call.args], ast.Load()))


def _atomic(update, array, index, *operands):
    old = array[index]
    array[index] = update(old, *operands)
    return old


def _folded(requests):
    """The results of one collective, given what each of its members asks, in their order."""
    name, op, _, neutral, *inclusive = requests[0]
    running = list(itertools.accumulate((request[2] for request in requests), op))
    if name.endswith("reduce"):
        return [running[-1]] * len(requests)
    return running if inclusive[0] else [neutral, *running[:-1]]


def _answers(requests, subgroups):
    """`requests` maps items to what they yielded, and `subgroups` to a sub-group and a lane."""
    (name,) = {request[0] for request in requests.values()}
    if name == "barrier":
        return dict.fromkeys(requests)
    if name.startswith("group"):
        return dict(zip(requests, _folded(list(requests.values())), strict=True))
    answers = {}
    ordered = sorted(requests, key=subgroups.get)
    for _, members in itertools.groupby(ordered, lambda item: subgroups[item][0]):
        lanes = {subgroups[item][1]: item for item in members}
        if name in _SOURCE_LANES:
            for lane, item in lanes.items():
                source = _SOURCE_LANES[name](lane, requests[item][2])
                answers[item] = requests[lanes.get(source, item)][1]
        else:
            results = _folded([requests[item] for item in lanes.values()])
            answers.update(zip(lanes.values(), results, strict=True))
    return answers


def run(source, names, config, masked, arguments):
    """Launch the function `kernel` of `source`, whose globals are `names`.

    Which items form a sub-group is the device's choice, so it is read from the argument `lanes`.
    """
    atomics = {f"atomic_{name}": functools.partial(_atomic, f) for name, f in _UPDATES.items()}
    lang = SimpleNamespace(unrolled=range, private_array=np.empty, **atomics)
    names = names | {"lang": lang}
    tree = ast.fix_missing_locations(_Yielding().visit(ast.parse(source)))
    exec(compile(tree, "<reference>", "exec"), names)
    workgroup = config.workgroup or config.shape
    for group in np.ndindex(
        *(math.ceil(n / k) for n, k in zip(config.shape, workgroup, strict=True))
    ):
        items = {}
        for rank, within in enumerate(np.ndindex(*workgroup)):
            position = tuple(np.multiply(group, workgroup) + within)
            if not masked or all(np.less(position, config.shape)):
                items[position] = rank
        _run_group(names["kernel"], lang, group, items, config, arguments)


def _run_group(kernel, lang, group, items, config, arguments):
    lang.group_index, lang.local_array = lambda: group, functools.cache(np.empty)
    workgroup = config.workgroup or config.shape
    lang.group_shape, lang.group_size = lambda: workgroup, lambda: math.prod(workgroup)
    inside = SimpleNamespace(local=config.local and np.empty(*config.local))
    subgroups = {}
    if "lanes" in arguments:
        subgroups = {item: tuple(arguments["lanes"][item].tolist()) for item in items}
    first = [inside] * (config.local is not None)

    sizes = collections.Counter(number for number, _ in subgroups.values())
    lang.subgroup_count = lambda: len(sizes)

    def become(item):
        lang.index = lambda _=None: item
        lang.local_index = lambda _=None: tuple(np.remainder(item, workgroup))
        lang.local_linear_index = lambda _=None: np.int64(items[item])
        lang.subgroup_index, lang.subgroup_lane = (lambda n=n: subgroups[item][n] for n in (0, 1))
        lang.subgroup_size = lambda: sizes[subgroups[item][0]]

    def steps():
        yield from kernel(*first, **arguments) or ()

    running = {item: steps() for item in items}
    answers = dict.fromkeys(items)
    while True:
        requests = {}
        for item, answer in answers.items():
            become(item)
            try:
                requests[item] = running[item].send(answer)
            except StopIteration:
                continue
        if not requests:
            return
        assert len(requests) == len(items), "only some items reach a barrier"
        answers = _answers(requests, subgroups)
