"""What goes wrong while a kernel is traced, and where in the user's source."""

import linecache
from typing import NamedTuple


class Location(NamedTuple):
    filename: str
    line: int

    def report(self, message: str) -> str:
        text = linecache.getline(self.filename, self.line).strip()
        return f'{message}\n  File "{self.filename}", line {self.line}' + f"\n    {text}" * bool(
            text
        )


class KernelError(TypeError):
    """A kernel does something that the language cannot express."""

    __module__ = "karray.lang"

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.location = location

    def __str__(self) -> str:
        message = super().__str__()
        return self.location.report(message) if self.location else message


class NeedsConstant(KernelError):
    """Python needs the value of these arguments, so the kernel must be compiled for each."""

    def __init__(self, message: str, arguments: frozenset[int]) -> None:
        super().__init__(message)
        self.arguments = arguments
