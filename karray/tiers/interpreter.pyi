import numpy as np

from karray.lang.ir import DType

ENTRY: int
END: int
LOAD: int
SCALAR: int
CONSTANT: int
UFUNC: int
CAST: int
PART: int
STORE: int
STORE_WHERE: int
MOST_REGISTERS: int

def ufunc_loop(ufunc: np.ufunc, number: int) -> tuple[int, int]: ...
def cast_loop(source: DType, target: DType) -> int: ...
