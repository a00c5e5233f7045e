"""A pytest plugin that makes `cuda` an emulated GPU, so that any test can run on it:

pytest -p tests.toolchains.emulated_cuda --device cuda --warp-width 64 tests/kernels
"""

import contextlib


def pytest_addoption(parser):
    group = parser.getgroup("emulated GPU")
    group.addoption("--warp-width", type=int, choices=(32, 64), default=32)
    group.addoption("--reverse-threads", action="store_true", help="run the last thread first")
    group.addoption("--rocm", action="store_true", help="imitate CuPy's ROCm build, and run HIP")


def pytest_configure(config):
    from tests.toolchains.emulator import emulated

    stack, option = contextlib.ExitStack(), config.option
    config.add_cleanup(stack.close)
    stack.enter_context(
        emulated(warp_width=option.warp_width, reverse=option.reverse_threads, hip=option.rocm)
    )
