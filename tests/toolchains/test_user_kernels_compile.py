"""NVIDIA's and AMD's compilers accept users' kernels. Select one with `-k nvrtc` or `-k hiprtc`."""

import pytest

import karray as ka
from tests.toolchains import user_kernels
from tests.toolchains.emulator import emulated

CASES = {name: case for group in user_kernels.GROUPS.values() for name, case in group.items()}


def launches(case, **features):
    """The distinct launches of a case, which also runs on the emulator and checks its result."""
    with emulated(**features), ka.default_device("cuda"), ka.profile() as profile:
        CASES[case]()
    assert profile.launches
    return {launch.source: launch for launch in profile.launches}.values()


@pytest.mark.parametrize("case", CASES)
def test_nvrtc(case):
    from tests.toolchains.test_nvrtc import compiled

    for launch in launches(case):
        code = compiled(launch.source)
        assert code.binary.startswith(b"\x7fELF") and "sm_90" in code.log


@pytest.mark.parametrize("case", CASES)
def test_hiprtc(case):
    from tests.toolchains.test_hiprtc import TARGETS, compiled_once, figure

    for launch in launches(case, hip=True, warp_width=64):
        for target, width in TARGETS.items():
            assert figure(compiled_once(launch.source, target), ".wavefront_size") == width
