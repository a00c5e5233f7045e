"""Renders a kernel as C. Every identifier is generated, so no user's text reaches the source."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from karray.codegen.dialects import Dialect
from karray.lang import ir

ENTRY = "karray_kernel"

WRAPPING = {"add": "+", "sub": "-", "mul": "*", "shl": "<<"}
INFIX = WRAPPING | {
    "div": "/",
    "rem": "%",
    "shr": ">>",
    "and": "&",
    "or": "|",
    "xor": "^",
    "lt": "<",
    "le": "<=",
    "eq": "==",
    "ne": "!=",
}


def render(kernel: ir.Kernel, dialect: Dialect) -> str:
    return Renderer(dialect).kernel(kernel)


class Renderer:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.names: dict[ir.Held | ir.Buffer, str] = {}
        self.packs: dict[str, str] = {}
        self.lines: list[str] = []
        self.depth = 0
        self.uses_float64 = self.uses_subgroups = self.uses_atomics = False

    def kernel(self, kernel: ir.Kernel) -> str:
        dialect = self.dialect
        entry = dialect.entry.format(name=ENTRY, bound=kernel.workgroup_bound)
        parameters = [self.parameter(parameter) for parameter in kernel.parameters]
        dynamic = kernel.dynamic_local
        if dynamic and not dialect.dynamic_local:
            parameters.append(
                f"{dialect.local_space}{self.type(dynamic.dtype)} *{self.name(dynamic)}"
            )
        listed = ",".join(f"\n    {parameter}" for parameter in parameters)
        with self.braces(f"{entry}({listed})"):
            for buffer in kernel.scratch:
                space = dialect.local_space if buffer.space == "local" else ""
                if buffer is not dynamic:
                    self.line(f"{space}{self.declaration(buffer)}[{buffer.length}];")
                elif dialect.dynamic_local:
                    self.line(dialect.dynamic_local.format(self.declaration(buffer)))
            self.block(kernel.body)
        preamble = dialect.preamble + dialect.float64_preamble * self.uses_float64
        preamble += dialect.subgroup_preamble * self.uses_subgroups
        preamble += dialect.atomic_preamble * self.uses_atomics
        return "\n".join([f"// {kernel.name}\n{preamble}", *self.packs.values(), *self.lines, ""])

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    @contextmanager
    def braces(self, header: str) -> Iterator[None]:
        self.line(f"{header} {{")
        self.depth += 1
        yield
        self.depth -= 1
        self.line("}")

    def type(self, dtype: ir.DType) -> str:
        if dtype.kind == "b":
            return "bool"
        if dtype.kind == "f":
            self.uses_float64 |= dtype == ir.FLOAT64
            return "float" if dtype == ir.FLOAT32 else "double"
        base = {1: "char", 2: "short", 4: "int", 8: self.dialect.long_type}[dtype.itemsize]
        # A plain char is unsigned on some processors.
        return "signed char" if dtype == np.int8 else "unsigned " * (dtype.kind == "u") + base

    def name(self, item: ir.Held | ir.Buffer) -> str:
        if isinstance(item, ir.Constant):
            return self.literal(item.value, item.dtype)
        prefix = "a" if isinstance(item, ir.Buffer) else "v"
        return self.names.setdefault(item, f"{prefix}{len(self.names)}")

    def declaration(self, item: ir.Held | ir.Buffer) -> str:
        return f"{self.type(item.dtype)} {self.name(item)}"

    def parameter(self, parameter: ir.Value | ir.Buffer) -> str:
        if isinstance(parameter, ir.Value):
            return self.declaration(parameter)
        return self.pointer_to(self.type(parameter.dtype), parameter) + self.name(parameter)

    def pointer_to(self, element: str, buffer: ir.Buffer) -> str:
        return f"{self.dialect.global_space}{'' if buffer.writable else 'const '}{element} *"

    def literal(self, value: bool | int | float, dtype: ir.DType) -> str:
        of = self.type(dtype)
        if dtype.kind == "b":
            return "true" if value else "false"
        if dtype.kind == "f" and math.isfinite(value):
            text = repr(float(value)) + "f" * (dtype == ir.FLOAT32)
        elif dtype.kind == "f":
            bits = dtype.type(value).view(f"i{dtype.itemsize}")
            return self.dialect.bitcasts[dtype.name].format(self.literal(int(bits), bits.dtype))
        else:
            suffix = "U" * (dtype.kind == "u") + self.dialect.long_suffix * (dtype.itemsize == 8)
            # The least integer has no literal: its magnitude does not fit the type.
            least = value < 0 and value == np.iinfo(dtype).min
            text = f"{value + least}{suffix}" + " - 1" * least
            if dtype.itemsize < 4:
                return f"(({of})({text}))"
        return f"({text})" if text[0] == "-" else text

    def block(self, block: ir.Block) -> None:
        for statement in block:
            self.statement(statement)

    def statement(self, statement: ir.Statement) -> None:
        name = self.name
        match statement:
            case ir.Let(result):
                self.line(f"{self.declaration(result)} = {self.expression(statement)};")
            case ir.Declare(variable):
                self.line(f"{self.declaration(variable)} = 0;")
            case ir.Read(result, variable):
                self.line(f"{self.declaration(result)} = {name(variable)};")
            case ir.Write(variable, value):
                self.line(f"{name(variable)} = {name(value)};")
            case ir.Load(results):
                for result, place in zip(results, self.places(statement, results), strict=True):
                    self.line(f"{self.declaration(result)} = {place};")
            case ir.Store():
                self.store(statement)
            case ir.If(condition, then, otherwise):
                with self.braces(f"if ({name(condition)})"):
                    self.block(then)
                if otherwise:
                    with self.braces("else"):
                        self.block(otherwise)
            case ir.Loop(test, condition, body):
                if self.dialect.ordered_loop:
                    self.line(self.dialect.ordered_loop)
                with self.braces("for (;;)"):
                    self.block(test)
                    self.line(f"if (!{name(condition)}) break;")
                    self.block(body)
            case ir.Simd():
                self.simd(statement)
            case ir.Atomic():
                self.atomic(statement)
            case ir.Barrier(global_memory):
                self.line(self.dialect.global_barrier if global_memory else self.dialect.barrier)
            case ir.Fence():
                self.line(self.dialect.fence)

    def atomic(self, atomic: ir.Atomic) -> None:
        self.uses_atomics = True
        dtype, buffer = atomic.result.dtype, atomic.buffer
        pointer = f"({self.dialect.atomic_spaces[buffer.space]}{self.type(dtype)} *)"
        operands = [f"{pointer}({self.name(buffer)} + {self.name(atomic.index)})"]
        operands += map(self.name, atomic.operands)
        if atomic.operation == "load":
            load = self.dialect.coherent_loads[dtype.itemsize]
            value = load.format(operands[0], type=self.type(dtype))
        else:
            function = self.dialect.atomics[atomic.operation, dtype.itemsize]
            value = f"{function}({', '.join(operands)})"
        self.line(f"{self.declaration(atomic.result)} = {value};")

    def pack(self, access: ir.Load | ir.Store, count: int) -> tuple[str, str]:
        """The type and the lvalue for one aligned access of `count` elements."""
        buffer = access.buffer
        pack, size = f"{buffer.dtype.name}x{count}", min(16, count * buffer.dtype.itemsize)
        members = f"{self.type(buffer.dtype)} e[{count}];"
        self.packs[pack] = (
            f"typedef struct __attribute__((aligned({size}))) {{ {members} }} {pack};"
        )
        address = f"{self.name(buffer)} + {self.name(access.index)}"
        return pack, f"*({self.pointer_to(pack, buffer)})({address})"

    def places(self, access: ir.Load | ir.Store, values: tuple[ir.Value, ...]) -> list[str]:
        if access.aligned and isinstance(access, ir.Load):
            pack, place = self.pack(access, len(values))
            whole = f"{self.name(values[0])}_pack"
            self.line(f"{pack} {whole} = {place};")
            return [f"{whole}.e[{part}]" for part in range(len(values))]
        buffer, index = self.name(access.buffer), self.name(access.index)
        return [f"{buffer}[{index}{f' + {part}' * (part > 0)}]" for part in range(len(values))]

    def store(self, store: ir.Store) -> None:
        values = [self.name(value) for value in store.values]
        if store.aligned:
            pack, place = self.pack(store, len(values))
            self.line(f"{{ {pack} pack = {{{{{', '.join(values)}}}}}; {place} = pack; }}")
            return
        for place, value in zip(self.places(store, store.values), values, strict=True):
            self.line(f"{place} = {value};")

    def simd(self, loop: ir.Simd) -> None:
        of, count = self.type(loop.index.dtype), self.name(loop.count)
        index, lane = self.name(loop.index), self.name(loop.lane)
        hint = self.dialect.independent_loop.format(width=loop.width) if loop.width > 1 else ""
        if not any(loop.lane in ir.used(statement) for statement in ir.walk(loop.body)):
            self.lines += [hint] * bool(hint)
            with self.braces(f"for ({of} {index} = 0; {index} < {count}; ++{index})"):
                self.block(loop.body)
            return
        first, active = f"{index}_first", f"{index}_active"
        with self.braces(f"for ({of} {first} = 0; {first} < {count}; {first} += {loop.width})"):
            rest = f"{count} - {first}"
            self.line(f"{of} {active} = {rest} < {loop.width} ? {rest} : {loop.width};")
            self.lines += [hint] * bool(hint)
            with self.braces(f"for ({of} {lane} = 0; {lane} < {active}; ++{lane})"):
                self.line(f"{of} {index} = {first} + {lane};")
                self.block(loop.body)

    def expression(self, let: ir.Let) -> str:
        dialect, primitive, dtype = self.dialect, let.primitive, let.result.dtype
        of, operands = self.type(dtype), [self.name(operand) for operand in let.operands]
        if primitive in dialect.subgroups:
            self.uses_subgroups = True
            return f"({of}){dialect.subgroups[primitive].format(*operands)}"
        if isinstance(let.detail, int):
            query = dialect.queries[primitive].format(axis=let.detail, letter="xyz"[let.detail])
            return f"({of}){query}"
        if dtype.kind in "iu" and (primitive in WRAPPING or primitive == "neg"):
            # Signed overflow is undefined, and narrow types are promoted to signed ones.
            unsigned = self.type(ir.UINT64 if dtype.itemsize == 8 else ir.UINT32)
            terms = [f"({unsigned}){operand}" for operand in operands]
            if primitive == "neg":
                return f"({of})-{terms[0]}"
            return f"({of})({terms[0]} {WRAPPING[primitive]} {terms[1]})"
        if (primitive, dtype.name) in dialect.rounded:
            return dialect.rounded[primitive, dtype.name].format(*operands)
        if primitive in INFIX:
            return f" {INFIX[primitive]} ".join(operands)
        match primitive:
            case "neg":
                return f"-{operands[0]}"
            case "not":
                return ("!" if dtype.kind == "b" else "~") + operands[0]
            case "select":
                return "{} ? {} : {}".format(*operands)
            case "cast":
                return f"({of}){operands[0]}"
            case "ctpop":
                return f"({of}){dialect.bit_counts[dtype.itemsize]}({operands[0]})"
            case "bitcast":
                return dialect.bitcasts[dtype.name].format(operands[0])
        suffix = dialect.float32_suffix * (dtype == ir.FLOAT32)
        return f"{let.detail or primitive}{suffix}({', '.join(operands)})"
