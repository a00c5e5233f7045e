"""Emits the body of a `Simd` loop as vector instructions.

LLVM's own vectoriser is slow to run and decides for itself; here the kernel has already promised
that iterations are independent. Each value is *uniform* (one scalar for all lanes), *affine* (a
scalar plus the lane number times a stride) or a vector. Affine indices become whole-vector loads
and stores, and conditions that vary become masks.
"""

import dataclasses
from collections.abc import Sequence

from karray.codegen.llvm.scalar import ScalarEmitter
from karray.codegen.llvm.text import Function, literal, overload, type_of, vector_literal
from karray.lang import ir

WIDEST = 64
_CACHE_LINE = 64

# A longer body is emitted once, masked, instead of a second time for the last partial vector.
_DUPLICATED_STATEMENTS = 100


class VectorisingEmitter(ScalarEmitter):
    def simd(self, loop: ir.Simd) -> None:
        innermost = not any(isinstance(statement, ir.Simd) for statement in ir.walk(loop.body))
        if loop.width == 1 or not innermost or loop.index.dtype != ir.INT64:
            super().simd(loop)
            return
        count = self.operand(loop.count)
        if count == str(loop.width):
            _Lanes(self, loop, "0", None)
            return
        invariant, varying = _split_invariants(loop)
        with self.function.when(self.function.let(f"icmp sgt i64 {count}, 0")):
            self.block(invariant)
            self.vector_loop(dataclasses.replace(loop, body=varying), count)

    def vector_loop(self, loop: ir.Simd, count: str) -> None:
        function = self.function
        if len(list(ir.walk(loop.body))) > _DUPLICATED_STATEMENTS:
            with function.count("0", count, loop.width) as first:
                _Lanes(self, loop, first, function.let(f"sub i64 {count}, {first}"))
        else:
            whole = function.let(f"and i64 {count}, {-loop.width}")
            with function.count("0", whole, loop.width) as first:
                _Lanes(self, loop, first, None)
            rest = function.let(f"sub i64 {count}, {whole}")
            with function.when(function.let(f"icmp sgt i64 {rest}, 0")):
                _Lanes(self, loop, whole, rest)


def _split_invariants(loop: ir.Simd) -> tuple[ir.Block, ir.Block]:
    """What can run once, before the loop, and the rest. LLVM cannot know that loads may move."""
    invariant: ir.Block = []
    varying: ir.Block = []
    changing = {loop.index, loop.lane}
    for statement in loop.body:
        if isinstance(statement, ir.Let | ir.Load) and changing.isdisjoint(ir.used(statement)):
            invariant.append(statement)
        else:
            varying.append(statement)
            changing.update(ir.defined(statement))
    return invariant, varying


class _Lanes:
    """Emits the iterations from `first` on as one vector, of which `active` lanes count."""

    def __init__(self, scalar: ScalarEmitter, loop: ir.Simd, first: str, active: str | None):
        self.scalar = scalar
        self.function: Function = scalar.function
        self.width = loop.width
        self.vectors: dict[ir.Value | ir.Variable, str] = {}
        # An affine value's first lane is in `scalar.registers`.
        self.strides: dict[ir.Value, int | str] = {loop.index: 1, loop.lane: 1}
        scalar.registers.update({loop.index: first, loop.lane: "0"})
        self.mask = None if active is None else self.first_lanes(active)
        self.block(loop.body)

    def of(self, dtype: ir.DType) -> str:
        return type_of(dtype, self.width)

    def first_lanes(self, count: str) -> str:
        # Narrow lane numbers keep the comparison within one register.
        bounded = self.function.call("i64", "llvm.smin.i64", ("i64", count), ("i64", str(WIDEST)))
        limit = self.splat(self.function.let(f"trunc i64 {bounded} to i8"), ir.UINT8)
        numbers = vector_literal("i8", range(self.width))
        return self.function.let(f"icmp slt {self.of(ir.UINT8)} {numbers}, {limit}")

    def shuffle(self, of: str, first: str, second: str, order: Sequence[int]) -> str:
        picks = f"<{len(order)} x i32> {vector_literal('i32', order)}"
        return self.function.let(f"shufflevector {of} {first}, {of} {second}, {picks}")

    def splat(self, scalar: str, dtype: ir.DType) -> str:
        one = self.insert("poison", scalar, dtype, 0)
        return self.shuffle(self.of(dtype), one, "poison", [0] * self.width)

    def insert(self, vector: str, scalar: str, dtype: ir.DType, lane: int) -> str:
        return self.function.let(
            f"insertelement {self.of(dtype)} {vector}, {type_of(dtype)} {scalar}, i32 {lane}"
        )

    def extract(self, vector: str, dtype: ir.DType, lane: int) -> str:
        return self.function.let(f"extractelement {self.of(dtype)} {vector}, i32 {lane}")

    def is_uniform(self, value: ir.Value) -> bool:
        return value not in self.vectors and value not in self.strides

    def vector(self, value: ir.Value) -> str:
        if value in self.vectors:
            return self.vectors[value]
        if isinstance(value, ir.Constant):
            return vector_literal(type_of(value.dtype), [literal(value)] * self.width)
        first = self.splat(self.scalar.operand(value), value.dtype)
        if value not in self.strides:
            return first
        of, numbers = self.of(ir.INT64), vector_literal("i64", range(self.width))
        stride = self.splat(str(self.strides[value]), ir.INT64)
        return self.function.let(
            f"add {of} {first}, {self.function.let(f'mul {of} {numbers}, {stride}')}"
        )

    def block(self, block: ir.Block) -> None:
        for statement in block:
            self.statement(statement)

    def statement(self, statement: ir.Statement) -> None:
        function, vectors = self.function, self.vectors
        match statement:
            case ir.Let():
                self.compute(statement)
            case ir.Declare(variable):
                vectors[variable] = function.allocate(self.of(variable.dtype))
                function.do(
                    f"store {self.of(variable.dtype)} zeroinitializer, ptr {vectors[variable]}"
                )
            case ir.Read(result, variable):
                vectors[result] = function.let(
                    f"load {self.of(result.dtype)}, ptr {vectors[variable]}"
                )
            case ir.Write(variable, value):
                self.blend(
                    vectors[variable], self.vector(value), value.dtype, self.width, self.mask
                )
            case ir.Load() if self.is_uniform(statement.index):
                self.scalar.statement(statement)
            case ir.Load():
                self.load(statement)
            case ir.Store():
                self.store(statement)
            case ir.Prefetch():
                self.prefetch(statement)
            case ir.If():
                self.branch(statement)
            case ir.Loop():
                self.loop(statement)

    def compute(self, statement: ir.Let) -> None:
        if all(map(self.is_uniform, statement.operands)):
            self.scalar.statement(statement)
        elif (stride := self.stride_of(statement)) is not None:
            self.scalar.statement(statement)
            self.strides[statement.result] = stride
        else:
            operands = [self.vector(operand) for operand in statement.operands]
            dtype = statement.result.dtype
            if self.mask and statement.primitive in ("div", "rem") and dtype.kind != "f":
                ones = self.vector(ir.Constant(dtype, 1))
                operands[1] = self.function.select(dtype, self.width, self.mask, operands[1], ones)
            self.vectors[statement.result] = self.function.primitive(
                statement, operands, self.width
            )

    def stride_of(self, statement: ir.Let) -> int | str | None:
        name, operands = statement.primitive, statement.operands
        if name not in ("add", "sub", "mul") or any(x in self.vectors for x in operands):
            return None
        a, b = (self.strides.get(operand, 0) for operand in operands)
        if name == "mul":
            if a and b:
                return None
            factor = operands[1] if a else operands[0]
            text = self.scalar.operand(factor)
            a, b = a or b, int(text) if isinstance(factor, ir.Constant) else text
        if isinstance(a, int) and isinstance(b, int):
            return {"add": a + b, "sub": a - b, "mul": a * b}[name]
        return self.function.let(f"{name} i64 {a}, {b}")

    def restricted(self, condition: str) -> str:
        if self.mask is None:
            return condition
        return self.function.let(f"and {self.of(ir.BOOL)} {self.mask}, {condition}")

    def lanes_agree(self, test: str, mask: str, bits: int) -> str:
        packed = self.function.let(f"bitcast {self.of(ir.BOOL)} {mask} to i{self.width}")
        return self.function.let(f"icmp {test} i{self.width} {packed}, {bits}")

    def masked_block(self, mask: str, block: ir.Block) -> None:
        outer, self.mask = self.mask, mask
        self.block(block)
        self.mask = outer

    def branch(self, statement: ir.If) -> None:
        function = self.function
        if self.is_uniform(statement.condition):
            function.branch(
                self.scalar.operand(statement.condition),
                lambda: self.block(statement.then),
                lambda: self.block(statement.otherwise),
            )
            return
        taken = self.vector(statement.condition)
        ones = self.vector(ir.Constant(ir.BOOL, True))
        passed = function.let(f"xor {self.of(ir.BOOL)} {taken}, {ones}")
        for condition, block in ((taken, statement.then), (passed, statement.otherwise)):
            mask = self.restricted(condition)
            if all(isinstance(inner, ir.Write) for inner in block):
                self.masked_block(mask, block)
                continue
            with function.when(self.lanes_agree("ne", mask, 0)):
                self.masked_block(mask, block)

    def loop(self, statement: ir.Loop) -> None:
        """Iterate until no lane wants to; a lane that has left stays masked."""
        function, of, outer = self.function, self.of(ir.BOOL), self.mask
        running = function.allocate(of)
        everyone = self.vector(ir.Constant(ir.BOOL, True))
        function.do(f"store {of} {outer or everyone}, ptr {running}")

        def test() -> str:
            self.mask = function.let(f"load {of}, ptr {running}")
            self.block(statement.test)
            self.mask = self.restricted(self.vector(statement.condition))
            function.do(f"store {of} {self.mask}, ptr {running}")
            return self.lanes_agree("ne", self.mask, 0)

        with function.loop(test):
            self.block(statement.body)
        self.mask = outer

    def blend(
        self, address: str, value: str, dtype: ir.DType, lanes: int, mask: str | None
    ) -> None:
        """Store to memory that no other thread sees, in a form that LLVM keeps in registers."""
        of, place = type_of(dtype, lanes), f"ptr {address}, align {dtype.itemsize}"
        if mask:
            old = self.function.let(f"load {of}, {place}")
            value = self.function.select(dtype, lanes, mask, value, old)
        self.function.do(f"store {of} {value}, {place}")

    def dense_span(
        self, buffer: ir.Buffer, index: ir.Value, parts: int
    ) -> tuple[str, list[int], str | None] | None:
        """If the lanes' elements are adjacent: their address, the lane of each, and their mask."""
        stride = self.strides.get(index)
        if stride not in (parts, -parts):
            return None
        address = self.scalar.address(buffer, self.scalar.operand(index))
        lanes = [lane for lane in range(self.width) for _ in range(parts)]
        if stride == -parts:
            address = self.scalar.element_after(address, buffer.dtype, parts - len(lanes))
            lanes.reverse()
        mask = self.mask
        if mask and stride != 1:
            mask = self.shuffle(self.of(ir.BOOL), mask, "poison", lanes)
        return address, lanes, mask

    def lane_addresses(self, buffer: ir.Buffer, index: ir.Value, part: int) -> list[str]:
        scalar = self.scalar
        if index not in self.strides:
            indices = self.vector(index)
            lanes = [self.extract(indices, index.dtype, lane) for lane in range(self.width)]
            firsts = [scalar.address(buffer, lane, index.dtype) for lane in lanes]
            return [scalar.element_after(first, buffer.dtype, part) for first in firsts]
        first = scalar.address(buffer, scalar.operand(index))
        addresses = [scalar.element_after(first, buffer.dtype, part)]
        while len(addresses) < self.width:
            addresses.append(scalar.element_after(addresses[-1], buffer.dtype, self.strides[index]))
        return addresses

    def pointer_vector(self, buffer: ir.Buffer, index: ir.Value, part: int) -> tuple[str, str]:
        base = self.scalar.element_after(self.scalar.registers[buffer], buffer.dtype, part)
        indices = f"{self.of(index.dtype)} {self.vector(index)}"
        pointers = self.function.let(
            f"getelementptr {type_of(buffer.dtype)}, ptr {base}, {indices}"
        )
        return f"<{self.width} x ptr>", pointers

    def masked_access(
        self, kind: str, dtype: ir.DType, lanes: int, where: tuple[str, str], mask: str, data: str
    ) -> str:
        of = type_of(dtype, lanes)
        pointers = "p0" if where[0] == "ptr" else f"v{lanes}p0"
        name = f"llvm.masked.{kind}.{overload(dtype, lanes)}.{pointers}"
        access = where, ("i32", str(dtype.itemsize)), (type_of(ir.BOOL, lanes), mask)
        if kind in ("load", "gather"):
            return self.function.call(of, name, *access, (of, data))
        return self.function.call("void", name, (of, data), *access)

    def load(self, statement: ir.Load) -> None:
        buffer, index, parts = statement.buffer, statement.index, len(statement.results)
        dtype = buffer.dtype
        span = self.dense_span(buffer, index, parts)
        if span is None:
            for part, result in enumerate(statement.results):
                self.vectors[result] = self.gather(buffer, index, part)
            return
        address, lanes, mask = span
        of = type_of(dtype, len(lanes))
        if mask is None or self.is_padded(buffer, index):
            whole = self.function.let(f"load {of}, ptr {address}, align {dtype.itemsize}")
        else:
            where = ("ptr", address)
            whole = self.masked_access("load", dtype, len(lanes), where, mask, "zeroinitializer")
        for part, result in enumerate(statement.results):
            order = [lanes.index(lane) + part for lane in range(self.width)]
            unit = self.strides[index] == 1
            self.vectors[result] = whole if unit else self.shuffle(of, whole, "poison", order)

    def prefetch(self, statement: ir.Prefetch) -> None:
        stride, dtype = self.strides.get(statement.index), statement.buffer.dtype
        if isinstance(stride, int):
            first = self.scalar.address(statement.buffer, self.scalar.operand(statement.index))
            for distance in range(0, self.width * abs(stride), _CACHE_LINE // dtype.itemsize):
                line = ("ptr", self.scalar.element_after(first, dtype, distance))
                # For reading, into the second-level data cache.
                hints = ("i32", "0"), ("i32", "2"), ("i32", "1")
                self.function.call("void", "llvm.prefetch.p0", line, *hints)

    def is_padded(self, buffer: ir.Buffer, index: ir.Value) -> bool:
        """Whether a whole vector may be accessed even if some lanes are masked."""
        stride = self.strides[index]
        return buffer.space == "private" and isinstance(stride, int) and 0 < stride <= 2

    def gather(self, buffer: ir.Buffer, index: ir.Value, part: int) -> str:
        dtype = buffer.dtype
        if self.mask:
            where = self.pointer_vector(buffer, index, part)
            return self.masked_access(
                "gather", dtype, self.width, where, self.mask, "zeroinitializer"
            )
        # Separate loads beat the gather instruction on most processors.
        vector = "poison"
        for lane, address in enumerate(self.lane_addresses(buffer, index, part)):
            element = self.function.let(f"load {type_of(dtype)}, ptr {address}")
            vector = self.insert(vector, element, dtype, lane)
        return vector

    def store(self, statement: ir.Store) -> None:
        buffer, index, parts = statement.buffer, statement.index, len(statement.values)
        dtype = buffer.dtype
        values = [self.vector(value) for value in statement.values]
        span = self.dense_span(buffer, index, parts) if parts <= 2 else None
        if span is None:
            for part, value in enumerate(values):
                self.scatter(buffer, index, part, value)
            return
        address, lanes, mask = span
        whole = values[0]
        if self.strides[index] != 1:
            order = [lane + place % parts * self.width for place, lane in enumerate(lanes)]
            whole = self.shuffle(self.of(dtype), values[0], values[-1], order)

        def cached() -> None:
            if mask is None or self.is_padded(buffer, index):
                self.blend(address, whole, dtype, len(lanes), mask)
            else:
                self.masked_access("store", dtype, len(lanes), ("ptr", address), mask, whole)

        if statement.streaming is None:
            cached()
            return
        alignment = min(64, len(lanes) * dtype.itemsize)
        stream = f"store {type_of(dtype, len(lanes))} {whole}, ptr {address}, align {alignment}"
        self.function.branch(
            self.can_stream(statement.streaming, address, alignment),
            lambda: self.function.do(stream + ", !nontemporal !{i32 1}"),
            cached,
        )

    def can_stream(self, wanted: ir.Value, address: str, alignment: int) -> str:
        let = self.function.let
        excess = let(f"and i64 {let(f'ptrtoint ptr {address} to i64')}, {alignment - 1}")
        can = let(f"and i1 {self.scalar.operand(wanted)}, {let(f'icmp eq i64 {excess}, 0')}")
        return let(f"and i1 {can}, {self.lanes_agree('eq', self.mask, -1)}") if self.mask else can

    def scatter(self, buffer: ir.Buffer, index: ir.Value, part: int, value: str) -> None:
        dtype = buffer.dtype
        if self.mask:
            where = self.pointer_vector(buffer, index, part)
            self.masked_access("scatter", dtype, self.width, where, self.mask, value)
            return
        for lane, address in enumerate(self.lane_addresses(buffer, index, part)):
            self.function.do(
                f"store {type_of(dtype)} {self.extract(value, dtype, lane)}, ptr {address}"
            )
