"""Emits the body of a `Simd` loop as vector instructions.

LLVM's own vectoriser is slow to run and decides for itself; here the kernel has already promised
that iterations are independent. Each value is *uniform* (one scalar for all lanes), *affine* (a
scalar plus the lane number times a stride) or a vector. Affine indices become whole-vector loads
and stores, and conditions that vary become masks.
"""

import dataclasses
from collections.abc import Container

from karray.codegen.llvm.accesses import AccessingLanes
from karray.codegen.llvm.bounds import bounds_in
from karray.codegen.llvm.groups import may_overwrite
from karray.codegen.llvm.scalar import ScalarEmitter
from karray.lang import ir, uniformity

# A longer body is emitted once, masked, instead of a second time for the last partial vector.
_DUPLICATED_STATEMENTS = 100
_VERSIONED_STATEMENTS = 400


class VectorisingEmitter(ScalarEmitter):
    def simd(self, loop: ir.Simd) -> None:
        innermost = not any(isinstance(statement, ir.Simd) for statement in ir.walk(loop.body))
        if loop.width == 1 or not innermost or loop.index.dtype != ir.INT64:
            super().simd(loop)
            return
        count = self.operand(loop.count)
        if count == str(loop.width):
            self.whole_vector(loop, "0")
            return
        invariant, varying = _split_invariants(loop)
        with self.function.when(self.function.let(f"icmp sgt i64 {count}, 0")):
            self.block(invariant)
            self.vector_loop(dataclasses.replace(loop, body=self.rebased(varying, loop)), count)

    def rebased(self, body: ir.Block, loop: ir.Simd) -> ir.Block:
        """Add the fixed part of each index to its pointer now, so that one register holds both."""
        changing = {value for statement in body for value in ir.defined(statement)}
        changing.update((loop.index, loop.lane))
        sums = {
            s.result: s.operands for s in body if isinstance(s, ir.Let) and s.primitive == "add"
        }

        def moved(access: ir.Statement) -> ir.Statement:
            if not isinstance(access, ir.Load | ir.Store | ir.Prefetch):
                return access
            index, buffer = access.index, access.buffer
            while buffer.space != "private" and index.dtype == ir.INT64 and index in sums:
                fixed, rest = sorted(sums[index], key=changing.__contains__)
                if fixed in changing:
                    break
                start = self.address(buffer, self.operand(fixed))
                index, buffer = rest, dataclasses.replace(buffer)
                self.registers[buffer] = start
            return dataclasses.replace(access, index=index, buffer=buffer)

        return [moved(statement) for statement in body]

    def vector_loop(self, loop: ir.Simd, count: str) -> None:
        function = self.function
        if len(list(ir.walk(loop.body))) > _DUPLICATED_STATEMENTS and not _has_bounds(loop):
            with function.count("0", count, loop.width) as first:
                _Lanes(self, loop, first, function.let(f"sub i64 {count}, {first}"))
        else:
            whole = function.let(f"and i64 {count}, {-loop.width}")
            with function.count("0", whole, loop.width) as first:
                self.whole_vector(loop, first)
            rest = function.let(f"sub i64 {count}, {whole}")
            with function.when(function.let(f"icmp sgt i64 {rest}, 0")):
                _Lanes(self, _without_hints(loop), whole, rest)

    def whole_vector(self, loop: ir.Simd, first: str) -> None:
        """Masks are slow, and a bounds test has one answer for nearly every vector."""
        if not _has_bounds(loop):
            _Lanes(self, loop, first, None)
            return
        function, (tests, steps) = self.function, bounds_in(loop)
        ends = []
        for lane in (0, loop.width - 1):
            self.registers[loop.index] = function.let(f"add i64 {first}, {lane}")
            self.registers[loop.lane] = str(lane)
            self.block([*steps])
            ends.append([answer for test in tests for answer in self.orderings(test)])
        agree = "1"
        for at_first, at_last in zip(*ends, strict=True):
            agree = function.let(
                f"and i1 {agree}, {function.let(f'icmp eq i1 {at_first}, {at_last}')}"
            )
        function.branch(
            agree,
            lambda: _Lanes(self, loop, first, None, set(tests)),
            lambda: _Lanes(self, loop, first, None),
        )

    def orderings(self, test: ir.Let) -> list[str]:
        """Two numbers differ all along a vector only if they are ordered alike at its ends."""
        a, b = map(self.operand, test.operands)
        names = [test.primitive] if test.primitive in ("lt", "le") else ["lt", "le"]
        return [self.function.let(f"icmp s{name} i64 {a}, {b}") for name in names]


def _without_hints(loop: ir.Simd) -> ir.Simd:
    """Part of a vector can neither bypass the cache nor gain from a prefetch."""
    body: ir.Block = [
        dataclasses.replace(s, streaming=None) if isinstance(s, ir.Store) else s
        for s in loop.body
        if not isinstance(s, ir.Prefetch)
    ]
    return dataclasses.replace(loop, body=body)


def _has_bounds(loop: ir.Simd) -> bool:
    """Whether a second version of the body, without masks, is worth its compilation."""
    statements = list(ir.walk(loop.body))
    branches = any(isinstance(statement, ir.If) for statement in statements)
    return branches and len(statements) <= _VERSIONED_STATEMENTS and bool(bounds_in(loop).tests)


def _split_invariants(loop: ir.Simd) -> tuple[ir.Block, ir.Block]:
    """What can run once, before the loop, and the rest. LLVM cannot know that loads may move."""
    invariant: ir.Block = []
    varying: ir.Block = []
    changing = {loop.index, loop.lane}
    for statement in loop.body:
        movable = isinstance(statement, ir.Let) or (
            isinstance(statement, ir.Load)
            and not any(may_overwrite(earlier, statement) for earlier in ir.walk(varying))
        )
        if movable and changing.isdisjoint(ir.used(statement)):
            invariant.append(statement)
        else:
            varying.append(statement)
            changing.update(ir.defined(statement))
    return invariant, varying


def _only_sets_defaults(branch: ir.If) -> bool:
    """Whether all lanes may take the second path first, as the other overwrites what it does."""
    written = {s.variable for s in branch.then if isinstance(s, ir.Write)}
    written -= {s.variable for s in ir.walk(branch.then) if isinstance(s, ir.Read)}
    return all(isinstance(s, ir.Write) and s.variable in written for s in branch.otherwise)


class _Lanes(AccessingLanes):
    """Emits the body of a loop for one vector of iterations."""

    def __init__(
        self,
        scalar: ScalarEmitter,
        loop: ir.Simd,
        first: str,
        active: str | None,
        agreed: Container[ir.Statement] = (),
    ):
        """The `agreed` comparisons have one answer on all lanes."""
        super().__init__(scalar, loop, first, active)
        self.agreed = agreed
        self.varying = uniformity.varying(loop.body, (loop.index, loop.lane), agreed=agreed)
        self.block(loop.body)

    def block(self, block: ir.Block) -> None:
        for statement in block:
            self.statement(statement)

    def statement(self, statement: ir.Statement) -> None:
        function, vectors = self.function, self.vectors
        match statement:
            case ir.Let():
                self.compute(statement)
            case ir.Declare(variable) | ir.Read(_, variable) | ir.Write(variable) if (
                variable not in self.varying
            ):
                self.scalar.statement(statement)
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
            case ir.Atomic():
                self.atomic(statement)
            case ir.Prefetch():
                self.prefetch(statement)
            case ir.If():
                self.branch(statement)
            case ir.Loop(_, condition, body) if condition not in self.varying:
                with function.loop(lambda: self.loop_test(statement)):
                    self.block(body)
            case ir.Loop():
                self.loop(statement)

    def compute(self, statement: ir.Let) -> None:
        if statement in self.agreed or all(map(self.is_uniform, statement.operands)):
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
        if name == "select" and self.is_uniform(operands[0]):
            one, other = (self.strides.get(operand) for operand in operands[1:])
            return one if one == other else None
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
        paths = [(taken, statement.then)]
        if _only_sets_defaults(statement):
            self.block(statement.otherwise)
        else:
            passed = function.let(f"xor {self.of(ir.BOOL)} {taken}, splat (i1 1)")
            paths.append((passed, statement.otherwise))
        for condition, block in paths:
            mask = self.restricted(condition)
            if all(isinstance(inner, ir.Write) for inner in block):
                self.masked_block(mask, block)
                continue
            # A call takes every vector register. The hint keeps their saving off the usual path.
            calls = any(isinstance(s, ir.Let) and s.primitive == "call" for s in block)
            with function.when(self.lanes_agree("ne", mask, 0), rarely=calls):
                self.masked_block(mask, block)

    def loop_test(self, loop: ir.Loop) -> str:
        self.block(loop.test)
        return self.scalar.operand(loop.condition)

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
