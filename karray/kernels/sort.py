"""Stable sorts of many rows at once: by merging if they are short, and otherwise by radix."""

from karray.backends.base import Limits
from karray.kernels.radix import schedule_radix
from karray.kernels.sort_keys import Sort
from karray.kernels.sort_merge import longest_row, schedule_merge
from karray.launch.engine import Schedule
from karray.launch.tuning import Tuning


def schedule_sort(sort: Sort, limits: Limits, tuning: Tuning) -> Schedule:
    short = sort.length <= longest_row(sort, limits, tuning)
    return (schedule_merge if short else schedule_radix)(sort, limits, tuning)
