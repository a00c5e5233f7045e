"""Launch planning, tuning, the kernel caches and the engine that launches."""

from karray.backends.base import Limits
from karray.lang.config import Config
from karray.launch.geometry import LaunchPlan, plan_launch
from karray.launch.tuning import FAMILIES, Tuning

__all__ = ["FAMILIES", "Config", "LaunchPlan", "Limits", "Tuning", "plan_launch"]
