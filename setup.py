"""Compiles each module that has a `.pxd` file, and then the prebuilt kernels.

Without a C compiler the modules all stay Python, and every kernel is compiled on first use.
"""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from Cython.Compiler.Code import UtilityCode
from Cython.Compiler.ExprNodes import AttributeNode
from Cython.Compiler.PyrexTypes import py_object_type
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
DECLARATIONS = sorted(Path("karray").rglob("*.pxd"))
# The two kinds of Python get different C.
TRANSLATED = Path("build/free_threaded" if IS_FREE_THREADED else "build")
# On Windows, the two share their headers, which do not tell them apart.
MACROS = [("Py_GIL_DISABLED", "1")] if IS_FREE_THREADED else []
MACROS += [(f"NPY_{x}", "NPY_2_0_API_VERSION") for x in ("NO_DEPRECATED_API", "TARGET_VERSION")]
DIRECTIVES = {
    "language_level": 3,
    "nonecheck": True,
    "optimize.unpack_method_calls": False,
    "auto_pickle": False,
    "freethreading_compatible": IS_FREE_THREADED,
}
FIELDS_AS_SLOTS = UtilityCode(
    proto="""
#define SLOT_AT(owner, field) \\
    (&(PyMemberDef){"field", Py_T_OBJECT_EX, (char *)(field) - (char *)(owner), 0, NULL})

static inline PyObject *karray_get_field(PyObject *owner, void *field) {
    return PyMember_GetOne((char *)owner, SLOT_AT(owner, field));
}

/* It takes over the reference to the value. */
static inline void karray_set_field(PyObject *owner, void *field, void *value) {
    PyMember_SetOne((char *)owner, SLOT_AT(owner, field), value);
    Py_DECREF(value);
}
"""
)


def make_fields_atomic() -> None:
    """Have Cython read and write the objects in compiled classes as Python does its `__slots__`.

    Cython's own code takes a plain pointer, whose object another thread could free if there is no
    GIL. With this, a module is as safe compiled as it is when Python runs the same source.
    """
    analyse, read = (
        AttributeNode.analyse_as_ordinary_attribute_node,
        AttributeNode.generate_result_code,
    )
    write = AttributeNode.generate_decref_set

    def is_field(node: AttributeNode) -> bool:
        if not node.is_attribute or node.is_py_attr or not node.type.is_pyobject:
            return False
        return node.obj.type.is_extension_type and not node.obj.type.is_external

    def place_of(node: AttributeNode, code) -> str:
        code.globalstate.use_utility_code(FIELDS_AS_SLOTS)
        return f"{node.obj.py_result()}, &{node.calculate_access_code()}"

    def analyse_field(node: AttributeNode, scope, is_target: bool) -> AttributeNode:
        node = analyse(node, scope, is_target)
        if not is_target and is_field(node):
            # The value goes into a temporary variable, which holds a reference of its own.
            node.is_temp, node.result_ctype = True, py_object_type
        return node

    def read_field(node: AttributeNode, code) -> None:
        if not is_field(node):
            return read(node, code)
        code.putln(f"{node.result()} = karray_get_field({place_of(node, code)});")
        code.putln(code.error_goto_if_null(node.result(), node.pos))
        return node.generate_gotref(code)

    def write_field(node: AttributeNode, code, value: str) -> None:
        if not is_field(node):
            return write(node, code, value)
        return code.putln(f"karray_set_field({place_of(node, code)}, {value});")

    AttributeNode.analyse_as_ordinary_attribute_node = analyse_field
    AttributeNode.generate_result_code, AttributeNode.generate_decref_set = read_field, write_field


def has_atomic_fields() -> bool:
    """A release of Cython might no longer call the methods that were replaced."""
    text = (TRANSLATED / "karray/dispatch/graph/storage.c").read_text(encoding="utf-8")
    return "= karray_get_field(" in text and "  karray_set_field(" in text


def extension(declarations: Path) -> Extension:
    has_own_source = declarations.with_suffix(".pyx").exists()
    return Extension(
        ".".join(declarations.with_suffix("").parts),
        [str(declarations.with_suffix(".pyx" if has_own_source else ".py"))],
        include_dirs=[numpy.get_include(), str(declarations.parent)],
        define_macros=MACROS,
    )


def compiler_flags(compiler_type: str) -> list[str]:
    if compiler_type == "msvc":
        return ["/std:c11"]
    # A fused multiply-add would round once where NumPy rounds twice.
    flags = ["-ffp-contract=off"]
    if "CFLAGS" not in os.environ:
        # Python's own -O3 and debugging tables would double the time, and gain nothing.
        flags += ["-O2", "-g0", "-Wno-array-bounds", *["-fno-plt"] * (sys.platform == "linux")]
    return flags


class AllOrNothing(build_ext):
    """The compiled modules call each other's C functions, so none works without the rest."""

    def run(self) -> None:
        super().run()
        # The package that was just built compiles them, into itself.
        root = "." if self.inplace else self.build_lib
        command = [sys.executable, "-B", "-m", "karray.tiers.catalogue"]
        if self.extensions and subprocess.run(command, cwd=root).returncode:
            self.warn("karray has no prebuilt kernels, and will compile each when first needed")

    def build_extensions(self) -> None:
        # Windows can wait for no more processes at once.
        self.parallel = min(os.cpu_count() or 1, 61)
        # Cython does not follow every `cimport`, and a stale module would misread the structs.
        declared = max(path.stat().st_mtime for path in DECLARATIONS)
        for stale in (TRANSLATED / "karray").rglob("*.c"):
            if stale.stat().st_mtime < declared:
                stale.unlink()
        made = cythonize(
            self.extensions,
            build_dir=str(TRANSLATED),
            compiler_directives=DIRECTIVES,
            nthreads=self.parallel,
        )
        for own, translated in zip(self.extensions, made, strict=True):
            own.sources = translated.sources
            own.extra_compile_args = compiler_flags(self.compiler.compiler_type)
        try:
            if IS_FREE_THREADED and not has_atomic_fields():
                raise CCompilerError("this release of Cython writes code that needs the GIL")
            super().build_extensions()
        except (BaseError, CCompilerError) as error:
            self.warn(f"karray will run uncompiled, and so slower: {error}")
            for own in self.extensions:
                Path(self.get_ext_fullpath(own.name)).unlink(missing_ok=True)
            self.extensions.clear()


if IS_FREE_THREADED:
    make_fields_atomic()

# Processes that Cython spawns import this file again.
if __name__ == "__main__":
    # Python 3.13 lacks functions that the C needs if there is no GIL.
    can_compile = not IS_FREE_THREADED or sys.version_info >= (3, 14)
    setup(
        ext_modules=[*map(extension, DECLARATIONS)] if can_compile else [],
        cmdclass={"build_ext": AllOrNothing},
    )
