"""The tuning of each kind of device. Algorithms read these records, never a back end's name."""

import functools
from dataclasses import replace

from karray.backends.base import Limits, grid_of_32_bit_items
from karray.structs import frozen


@frozen
class Tuning:
    """The sizes and choices of algorithm that suit one kind of device."""

    fold_threshold: int = 64
    """How many items the last three axes need for a folded launch to beat a linear one."""
    workgroup_size: int = 256
    local_memory_bytes: int = 32 * 1024
    """How much local memory a workgroup should use, so that several fit on a compute unit."""
    narrow_indices: bool = True
    """Whether index arithmetic is faster in 32 bits than in 64."""
    cooperative: bool = True
    """Whether a workgroup's items cooperate (GPUs), or single items loop over tiles (CPUs)."""
    vector_bytes: int = 16
    """The width of one memory access, and on CPUs of one vector register."""
    packs_per_item: int = 2
    """How many such accesses per operand each item of a large map has in flight at once."""
    subgroup_width: int = 32
    """The width of emulated sub-groups. A device with shuffles uses its hardware's width."""
    saturating_groups: int = 4096
    """Reductions and scans that have fewer workgroups than this split their axis.

    It is several times the number that a large GPU runs at once, so that the last, partly filled
    wave takes a small share of the time.
    """
    vendor_math: bool = True
    """Whether to call the device's math library instead of karray's vectorisable functions."""
    fast_float64: bool = False
    """Whether float32 sums and integer quotients may go through float64."""
    streaming_bytes: int = 2**62
    """Results of this size bypass the cache, if they and their inputs come to twice as much."""
    forward_progress: bool = False
    """Whether a workgroup may wait for one that started before it, as a look-back does.

    Such a device also has 64-bit atomics, and a fence that all its workgroups observe.
    """


GPU = Tuning()

# Results do not depend on the processor. Vectors always have 64 bytes, and are split where the
# registers are narrower. The number of partial results is the same for any number of cores.
CPU = Tuning(
    fold_threshold=1,
    narrow_indices=False,
    cooperative=False,
    vector_bytes=64,
    subgroup_width=16,
    saturating_groups=256,
    vendor_math=False,
    fast_float64=True,
    streaming_bytes=12 * 2**20,
)

_ANY = 2**31 - 1
_limits = functools.partial(Limits, subgroups=True, float_atomics=True)
# Apple's GPUs have neither float64 nor 64-bit atomics, and Intel's cannot be counted on for either.
_lesser = functools.partial(_limits, float64=False, atomics64=False)
_AMD_X = grid_of_32_bit_items((1024, 1024, 1024))[0]

# The fold thresholds come from KernelAbstractions.jl's published timings. A folded launch overtakes
# a linear one at 16 items on an AMD gfx1036, an Arc A770 and an M1, and at 64 on an RTX 5080.
FAMILIES: dict[str, tuple[Limits, Tuning]] = {
    "nvidia": (
        _limits(1024, (1024, 1024, 64), (_ANY, 65535, 65535), 48 * 1024),
        replace(GPU, forward_progress=True),
    ),
    "amd": (
        _limits(1024, (1024, 1024, 1024), (_AMD_X, 65535, 65535), 64 * 1024),
        replace(GPU, fold_threshold=16, subgroup_width=64),
    ),
    "intel": (
        _lesser(512, (512, 512, 512), (_ANY, _ANY, _ANY), 64 * 1024, argument_bytes=2048),
        replace(GPU, fold_threshold=16, subgroup_width=16),
    ),
    "apple": (
        _lesser(256, (256, 256, 256), (_ANY, _ANY, _ANY), 32 * 1024),
        replace(GPU, fold_threshold=16),
    ),
}
"""The limits and the tuning that each suffix of a device's spec imitates."""


def tuning_of(family: str) -> Tuning:
    if family in FAMILIES:
        return FAMILIES[family][1]
    return CPU if family == "cpu" else GPU


def within(tuning: Tuning, limits: Limits) -> Tuning:
    """The tuning, less the choices that need something which the device lacks."""
    return replace(
        tuning,
        fast_float64=tuning.fast_float64 and limits.float64,
        forward_progress=tuning.forward_progress and limits.atomics64,
    )
