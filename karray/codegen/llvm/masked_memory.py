"""Loads and stores of only some lanes.

Before AVX-512 there are instructions only for adjacent elements of four or eight bytes. For the
rest LLVM would emit a branch for each lane, which takes it half a millisecond.
"""

from karray.codegen.llvm.lanes import WIDEST, Lanes
from karray.codegen.llvm.text import overload, type_of
from karray.lang import ir

MASKED_BYTES = 4
_PAGE_BYTES = 4096


class MaskedMemory(Lanes):
    """Some lane of a mask is always active. What the others load is unspecified."""

    def masked_load(self, address: str, dtype: ir.DType, lanes: int, mask: str) -> str:
        if self.function.has_mask_registers or dtype.itemsize >= MASKED_BYTES:
            return self._intrinsic("load", dtype, lanes, ("ptr", address), mask, "zeroinitializer")
        function, let, of = self.function, self.function.let, type_of(dtype, lanes)
        # Within a page, all of the vector can be read if any of it can.
        place = let(f"and i64 {let(f'ptrtoint ptr {address} to i64')}, {_PAGE_BYTES - 1}")
        crosses = let(f"icmp ugt i64 {place}, {_PAGE_BYTES - lanes * dtype.itemsize}")
        copy = function.allocate(of)
        with function.when(crosses, rarely=True):
            self._copy_lanes(address, copy, dtype, lanes, mask)
        source = let(f"select i1 {crosses}, ptr {copy}, ptr {address}")
        return let(f"load {of}, ptr {source}, align {dtype.itemsize}")

    def masked_store(
        self, address: str, value: str, dtype: ir.DType, lanes: int, mask: str
    ) -> None:
        if self.function.has_mask_registers or dtype.itemsize >= MASKED_BYTES:
            self._intrinsic("store", dtype, lanes, ("ptr", address), mask, value)
            return
        function, of = self.function, type_of(dtype, lanes)

        def some() -> None:
            copy = function.allocate(of)
            function.do(f"store {of} {value}, ptr {copy}, align {dtype.itemsize}")
            self._copy_lanes(copy, address, dtype, lanes, mask)

        function.branch(
            function.let(f"icmp eq i{lanes} {self.bits_of(mask, lanes)}, -1"),
            lambda: function.do(f"store {of} {value}, ptr {address}, align {dtype.itemsize}"),
            some,
        )

    def _copy_lanes(self, source: str, target: str, dtype: ir.DType, lanes: int, mask: str) -> None:
        function, let, of = self.function, self.function.let, type_of(dtype)
        bits, word = self.bits_of(mask, lanes), f"i{max(lanes, WIDEST)}"
        bits = let(f"zext i{lanes} {bits} to {word}") if lanes < WIDEST else bits
        with function.each_bit(bits, word) as lane:
            here = let(f"getelementptr {of}, ptr {source}, {word} {lane}")
            there = let(f"getelementptr {of}, ptr {target}, {word} {lane}")
            function.do(f"store {of} {let(f'load {of}, ptr {here}')}, ptr {there}")

    def masked_gather(self, pointers: str, dtype: ir.DType, mask: str) -> str:
        if self.function.has_mask_registers:
            where = f"<{self.width} x ptr>", pointers
            return self._intrinsic("gather", dtype, self.width, where, mask, "zeroinitializer")
        return self.load_each(self._diverted(pointers, dtype, mask), dtype)

    def masked_scatter(self, pointers: str, value: str, dtype: ir.DType, mask: str) -> None:
        if self.function.has_mask_registers:
            where = f"<{self.width} x ptr>", pointers
            self._intrinsic("scatter", dtype, self.width, where, mask, value)
        else:
            self.store_each(self._diverted(pointers, dtype, mask), value, dtype)

    def _diverted(self, pointers: str, dtype: ir.DType, mask: str) -> list[str]:
        """Each lane's address, or if it is not active that of a spare element."""
        function, let, of = self.function, self.function.let, f"<{self.width} x ptr>"
        spare = function.allocate(type_of(dtype))
        function.do(f"store {type_of(dtype)} zeroinitializer, ptr {spare}")
        one = let(f"insertelement {of} poison, ptr {spare}, i32 0")
        spares = self.shuffle(of, one, "poison", [0] * self.width)
        chosen = let(f"select {self.of(ir.BOOL)} {mask}, {of} {pointers}, {of} {spares}")
        return [let(f"extractelement {of} {chosen}, i32 {lane}") for lane in range(self.width)]

    def load_each(self, addresses: list[str], dtype: ir.DType) -> str:
        vector = "poison"
        for lane, address in enumerate(addresses):
            element = self.function.let(f"load {type_of(dtype)}, ptr {address}")
            vector = self.insert(vector, element, dtype, lane)
        return vector

    def store_each(self, addresses: list[str], value: str, dtype: ir.DType) -> None:
        for lane, address in enumerate(addresses):
            element = self.extract(value, dtype, lane)
            self.function.do(f"store {type_of(dtype)} {element}, ptr {address}")

    def _intrinsic(
        self, kind: str, dtype: ir.DType, lanes: int, where: tuple[str, str], mask: str, data: str
    ) -> str:
        of = type_of(dtype, lanes)
        pointers = "p0" if where[0] == "ptr" else f"v{lanes}p0"
        name = f"llvm.masked.{kind}.{overload(dtype, lanes)}.{pointers}"
        access = where, ("i32", str(dtype.itemsize)), (type_of(ir.BOOL, lanes), mask)
        if kind in ("load", "gather"):
            return self.function.call(of, name, *access, (of, data))
        return self.function.call("void", name, (of, data), *access)
