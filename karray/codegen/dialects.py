"""The differences between OpenCL C, CUDA and HIP that matter to the generated kernels."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Dialect:
    """How one dialect spells each construct. The strings are `str.format` templates."""

    name: str
    preamble: str
    float64_preamble: str
    subgroup_preamble: str
    atomic_preamble: str
    entry: str
    long_type: str
    long_suffix: str
    global_space: str
    local_space: str
    dynamic_local: str
    """The declaration of a local buffer that the launch sizes. If empty, it is a parameter."""
    barrier: str
    global_barrier: str
    fence: str
    atomics: Mapping[tuple[str, int], str]
    """The atomic functions, keyed on the operation and the element size."""
    coherent_loads: Mapping[int, str]
    """Loads that see other workgroups' writes, keyed on the element size."""
    atomic_spaces: Mapping[str, str]
    queries: Mapping[str, str]
    subgroups: Mapping[str, str]
    bitcasts: Mapping[str, str]
    """The expressions that reinterpret bits, keyed on the dtype of the result."""
    bit_counts: Mapping[int, str]
    """The functions that count set bits, keyed on the element size."""
    rounded: Mapping[tuple[str, str], str]
    """Special spellings of the float primitives that round at most once, by name and dtype."""
    float32_suffix: str
    """The suffix of a math function's name in single precision."""
    independent_loop: str
    ordered_loop: str = ""


_EXACT_FUNCTIONS = {"fma": 3, "copysign": 2} | dict.fromkeys(
    ("sqrt", "fabs", "floor", "ceil", "trunc", "rint"), 1
)

_PLAIN_ATOMICS = {name: name for name in ("add", "min", "max", "and", "or", "xor")}

OPENCL = Dialect(
    name="opencl",
    # PoCL links its math library after vectorising, so one call of it would keep a whole loop
    # scalar. Clang's builtins avoid the call.
    preamble="""\
#pragma OPENCL FP_CONTRACT OFF
#if defined(POCL_DEVICE_ADDRESS_BITS) && (defined(__x86_64__) || defined(__aarch64__))
#define EXACT(name, builtin) builtin
#else
#define EXACT(name, builtin) name
#endif
""",
    float64_preamble="#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n",
    subgroup_preamble="""\
#ifdef cl_intel_subgroups
#define SHUFFLE intel_sub_group_shuffle
#else
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#define SHUFFLE sub_group_shuffle
#endif
""",
    atomic_preamble="""\
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
#ifdef cl_khr_int64_extended_atomics
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#endif
""",
    entry="__kernel void {name}",
    long_type="long",
    long_suffix="L",
    global_space="__global ",
    local_space="__local ",
    dynamic_local="",
    barrier="barrier(CLK_LOCAL_MEM_FENCE);",
    global_barrier="barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
    # OpenCL 1.2 has no fence for the whole device, and NVIDIA's stops at the workgroup.
    fence="""
#ifdef __NV_CL_C_VERSION
asm volatile("membar.gl;" ::: "memory");
#elif __OPENCL_C_VERSION__ == 200 || (__OPENCL_C_VERSION__ > 200 \\
    && defined(__opencl_c_atomic_scope_device) && defined(__opencl_c_atomic_order_acq_rel))
atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_acq_rel, memory_scope_device);
#else
mem_fence(CLK_GLOBAL_MEM_FENCE);
#endif""",
    atomics={
        (name, size): f"{prefix}_{own}"
        for name, own in (_PLAIN_ATOMICS | {"exchange": "xchg", "cas": "cmpxchg"}).items()
        for size, prefix in ((4, "atomic"), (8, "atom"))
    },
    # Only atomics are sure to see another workgroup's writes, so these loads add zero.
    coherent_loads={4: "atomic_add({}, 0)", 8: "atom_add({}, 0)"},
    atomic_spaces={"global": "volatile __global ", "local": "volatile __local "},
    queries={
        "group_id": "get_group_id({axis})",
        "group_count": "get_num_groups({axis})",
        "local_id": "get_local_id({axis})",
        "local_size": "get_local_size({axis})",
    },
    subgroups={
        "subgroup_id": "get_sub_group_id()",
        "subgroup_lane": "get_sub_group_local_id()",
        "subgroup_width": "get_max_sub_group_size()",
        "subgroup_size": "get_sub_group_size()",
        "subgroup_count": "get_num_sub_groups()",
        "shuffle": "SHUFFLE({}, (unsigned int){})",
    },
    bitcasts={
        "float32": "as_float({})",
        "float64": "as_double({})",
        "int32": "as_int({})",
        "int64": "as_long({})",
    },
    bit_counts=dict.fromkeys((1, 2, 4, 8), "popcount"),
    rounded={
        (name, dtype): f"EXACT({name}, __builtin_{name}{suffix})({', '.join(['{}'] * arity)})"
        for name, arity in _EXACT_FUNCTIONS.items()
        for dtype, suffix in (("float32", "f"), ("float64", ""))
    },
    float32_suffix="",
    independent_loop="#pragma clang loop vectorize(assume_safety) vectorize_width({width})",
)

CUDA = Dialect(
    name="cuda",
    preamble="",
    float64_preamble="",
    # If the width is defined by a compiler option, loops over the lanes can be unrolled.
    subgroup_preamble="""\
#ifndef SUBGROUP_WIDTH
#define SUBGROUP_WIDTH warpSize
#endif
#define THREAD (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z))
#define THREADS (blockDim.x * blockDim.y * blockDim.z)
""",
    atomic_preamble="",
    # The registers always suffice for 256 threads. Smaller launches declare no bound, since ptxas
    # may then spill in order to use fewer registers.
    entry="""\
extern "C" __global__ void
#if {bound} > 256
__launch_bounds__({bound})
#endif
{name}""",
    long_type="long long",
    long_suffix="LL",
    global_space="",
    local_space="__shared__ ",
    dynamic_local="extern __shared__ {}[];",
    barrier="__syncthreads();",
    global_barrier="__syncthreads();",
    fence="__threadfence();",
    atomics={
        (name, size): f"atomic{own[0].upper()}{own[1:]}"
        for name, own in (_PLAIN_ATOMICS | {"exchange": "Exch", "cas": "CAS"}).items()
        for size in (4, 8)
    },
    coherent_loads=dict.fromkeys((4, 8), "*(volatile {type} *){}"),
    atomic_spaces={"global": "", "local": ""},
    queries={
        "group_id": "blockIdx.{letter}",
        "group_count": "gridDim.{letter}",
        "local_id": "threadIdx.{letter}",
        "local_size": "blockDim.{letter}",
    },
    subgroups={
        "subgroup_id": "(THREAD / SUBGROUP_WIDTH)",
        "subgroup_lane": "(THREAD % SUBGROUP_WIDTH)",
        "subgroup_width": "SUBGROUP_WIDTH",
        "subgroup_size": (
            "(THREAD / SUBGROUP_WIDTH < THREADS / SUBGROUP_WIDTH "
            "? SUBGROUP_WIDTH : THREADS % SUBGROUP_WIDTH)"
        ),
        "subgroup_count": "((THREADS + SUBGROUP_WIDTH - 1) / SUBGROUP_WIDTH)",
        "shuffle": "__shfl_sync(0xffffffffu, {}, {})",
    },
    bitcasts={
        "float32": "__int_as_float({})",
        "float64": "__longlong_as_double({})",
        "int32": "__float_as_int({})",
        "int64": "__double_as_longlong({})",
    },
    bit_counts=dict.fromkeys((1, 2, 4), "__popc") | {8: "__popcll"},
    rounded={
        (name, dtype): f"__{prefix}{name}_rn({{}}, {{}})"
        for name in ("add", "sub", "mul")
        for dtype, prefix in (("float32", "f"), ("float64", "d"))
    },
    float32_suffix="f",
    independent_loop="",
)

HIP = dataclasses.replace(
    CUDA,
    name="hip",
    preamble="#pragma clang fp contract(off)\n",
    entry='extern "C" __global__ void __launch_bounds__({bound}) {name}',
    rounded={},
    subgroups={**CUDA.subgroups, "shuffle": "__shfl({}, {})"},
)

DIALECTS = {dialect.name: dialect for dialect in (OPENCL, CUDA, HIP)}
