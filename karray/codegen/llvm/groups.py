"""Turns what one work-item does into what one workgroup does, for a processor without groups.

The code between two barriers becomes a loop over the group's items. What an item carries across
a barrier moves into an array with one element for each item.
"""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterator

from karray.lang import ir

_Held = ir.Value | ir.Variable


def serialise_items(kernel: ir.Kernel) -> ir.Kernel:
    if kernel.workgroup == (1, 1, 1):
        return kernel
    return _Serialiser(kernel).result()


def _has_barrier(statement: ir.Statement) -> bool:
    return any(isinstance(inner, ir.Barrier) for inner in ir.walk([statement]))


def _regions(block: ir.Block) -> Iterator[ir.Block]:
    """The longest runs of statements without a barrier, at any depth."""
    for synchronises, run in itertools.groupby(block, _has_barrier):
        if not synchronises:
            yield list(run)
            continue
        for statement in run:
            yield [ir.If(value, [], []) for value in ir.used(statement)]
            for child in ir.children(statement):
                yield from _regions(child)


def _touched(statement: ir.Statement) -> Iterator[_Held]:
    yield from ir.defined(statement)
    yield from ir.used(statement)
    if isinstance(statement, ir.Declare | ir.Read | ir.Write):
        yield statement.variable


class _Serialiser:
    def __init__(self, kernel: ir.Kernel) -> None:
        self.kernel = kernel
        regions_of: dict[_Held, set[int]] = defaultdict(set)
        for number, region in enumerate(_regions(kernel.body)):
            for statement in ir.walk(region):
                for held in _touched(statement):
                    regions_of[held].add(number)
        parameters = set(kernel.parameters)
        self.spills = {
            held: ir.Buffer(held.dtype, "private", kernel.workgroup_bound)
            for held, regions in regions_of.items()
            if len(regions) > 1 and not isinstance(held, ir.Constant) and held not in parameters
        }
        self.per_item = {
            buffer: dataclasses.replace(buffer, length=buffer.length * kernel.workgroup_bound)
            for buffer in kernel.scratch
            if buffer.space == "private"
        }

    def result(self) -> ir.Kernel:
        scratch = [self.per_item.get(buffer, buffer) for buffer in self.kernel.scratch]
        body = self.group_block(self.kernel.body)
        return dataclasses.replace(
            self.kernel, scratch=[*scratch, *self.spills.values()], body=body
        )

    def group_block(self, block: ir.Block) -> ir.Block:
        result: ir.Block = []
        for synchronises, run in itertools.groupby(block, _has_barrier):
            if not synchronises:
                result += self.item_loop(list(run))
                continue
            for statement in run:
                blocks = [self.group_block(child) for child in ir.children(statement)]
                if isinstance(statement, ir.If):
                    condition = self.of_first_item(statement.condition, result)
                    result.append(ir.If(condition, *blocks))
                elif isinstance(statement, ir.Loop):
                    condition = self.of_first_item(statement.condition, blocks[0])
                    result.append(ir.Loop(blocks[0], condition, blocks[1]))
        return result

    def of_first_item(self, value: ir.Value, block: ir.Block) -> ir.Value:
        """A condition around a barrier is the same on every item."""
        if value not in self.spills:
            return value
        shared = ir.Value(value.dtype)
        block.append(ir.Load((shared,), self.spills[value], ir.Constant(ir.INT64, 0)))
        return shared

    def item_loop(self, region: ir.Block) -> ir.Block:
        prologue: ir.Block = []
        sizes = [_let(prologue, "local_size", detail=axis) for axis in range(3)]
        x, y, z = (ir.Simd(ir.Value(ir.INT64), ir.Value(ir.INT64), size, 1, []) for size in sizes)
        z.body.append(y)
        y.body.append(x)
        row = _let(x.body, "add", _let(x.body, "mul", z.index, sizes[1]), y.index)
        item = _let(x.body, "add", _let(x.body, "mul", row, sizes[0]), x.index)
        statements = list(ir.walk(region))
        made_here = {value for statement in statements for value in ir.defined(statement)}
        for value in dict.fromkeys(v for statement in statements for v in ir.used(statement)):
            if value in self.spills and value not in made_here:
                x.body.append(ir.Load((value,), self.spills[value], item))
        x.body += self.item_block(region, item, (x.index, y.index, z.index))
        return [*prologue, z]

    def item_block(self, block: ir.Block, item: ir.Value, ids: tuple[ir.Value, ...]) -> ir.Block:
        result: ir.Block = []
        for statement in block:
            result.append(self.item_statement(statement, item, ids, result))
            for value in ir.defined(statement):
                if value in self.spills:
                    result.append(ir.Store(self.spills[value], item, (value,)))
        return result

    def item_statement(
        self, statement: ir.Statement, item: ir.Value, ids: tuple[ir.Value, ...], before: ir.Block
    ) -> ir.Statement:
        blocks = [self.item_block(child, item, ids) for child in ir.children(statement)]
        match statement:
            case ir.Let(result, "local_id", _, int(axis)):
                return ir.Let(result, "cast", (ids[axis],))
            case ir.Declare(variable) if variable in self.spills:
                return ir.Store(self.spills[variable], item, (ir.Constant(variable.dtype, 0),))
            case ir.Read(result, variable) if variable in self.spills:
                return ir.Load((result,), self.spills[variable], item)
            case ir.Write(variable, value) if variable in self.spills:
                return ir.Store(self.spills[variable], item, (value,))
            case ir.Load() | ir.Store() if statement.buffer in self.per_item:
                start = _let(before, "mul", item, ir.Constant(ir.INT64, statement.buffer.length))
                index = _let(before, "add", start, _let(before, "cast", statement.index))
                buffer = self.per_item[statement.buffer]
                return dataclasses.replace(statement, buffer=buffer, index=index)
            case ir.If():
                return ir.If(statement.condition, *blocks)
            case ir.Loop():
                return ir.Loop(blocks[0], statement.condition, blocks[1])
            case ir.Simd():
                return dataclasses.replace(statement, body=blocks[0])
        return statement


def _let(
    block: ir.Block, primitive: str, *operands: ir.Value, detail: int | None = None
) -> ir.Value:
    result = ir.Value(ir.INT64)
    block.append(ir.Let(result, primitive, operands, detail))
    return result
