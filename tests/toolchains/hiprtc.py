"""AMD's run-time compiler, bound as a ROCm build of CuPy binds it under the name `nvrtc`.

`ROCM_PATH` says where it is: a ROCm installation, or conda-forge's hip-runtime-amd.
"""

import ctypes
import functools
import os
from pathlib import Path


class NVRTCError(RuntimeError):
    pass


@functools.cache
def _library():
    return ctypes.CDLL(Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "lib/libhiprtc.so"))


def _call(name, *arguments):
    if status := getattr(_library(), f"hiprtc{name}")(*arguments):
        raise NVRTCError(status)


def _read(name, prog):
    size = ctypes.c_size_t()
    _call(f"Get{name}Size", prog, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    if size.value:
        _call(f"Get{name}", prog, text)
    return text.raw[:-1]


def getVersion():
    major, minor = ctypes.c_int(), ctypes.c_int()
    _call("Version", ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


def createProgram(src, name, headers, include_names):
    prog = ctypes.c_void_p()
    _call("CreateProgram", ctypes.byref(prog), src.encode(), name.encode(), 0, None, None)
    return prog


def compileProgram(prog, options):
    array = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    _call("CompileProgram", prog, len(options), array)


def getPTX(prog):
    return _read("Code", prog)


def getProgramLog(prog):
    return _read("ProgramLog", prog).decode()


def destroyProgram(prog):
    _call("DestroyProgram", ctypes.byref(prog))
