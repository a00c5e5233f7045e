from typing import Any

class PcgSampler:
    def __init__(self, distribution: str, routine: int) -> None: ...
    def fill(
        self, state: dict[str, int], is_dxsm: bool, line: Any, start: float, scale: float
    ) -> None: ...

def fill_from_twister(
    distribution: str, state: dict[str, Any], line: Any, start: float, scale: float
) -> None: ...
