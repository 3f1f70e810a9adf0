"""Calling the drop-in BLAS through ctypes, and running programs with it preloaded."""

import ctypes
import os
import subprocess
from dataclasses import dataclass

from tilewright._machine import BLAS_LIBRARY

ROW_MAJOR, COLUMN_MAJOR = 101, 102
_ENUMS = {"N": 111, "T": 112, "C": 113, "U": 121, "L": 122}


@dataclass(frozen=True)
class Spelling:
    pattern: str
    bits: int

    @property
    def is_cblas(self):
        return "cblas" in self.pattern

    def call(self, library, routine, order, *arguments):
        """`arguments` are Fortran's: letters, ints, floats and arrays."""
        integer = ctypes.c_int64 if self.bits == 64 else ctypes.c_int32

        def convert(value):
            if isinstance(value, str):
                return _ENUMS[value.upper()] if self.is_cblas else value.encode()
            if isinstance(value, int | float):
                number = integer(value) if isinstance(value, int) else ctypes.c_double(value)
                return number if self.is_cblas else ctypes.byref(number)
            return None if value is None else ctypes.c_void_p(value.ctypes.data)

        function = library[self.pattern.format(routine)]
        function(*[order] * self.is_cblas, *map(convert, arguments))


SPELLINGS = [
    *(Spelling(name, 32) for name in ("{}_", "cblas_{}", "scipy_{}_", "scipy_cblas_{}")),
    *(Spelling(name, 64) for name in ("{}_64_", "{}_64", "cblas_{}64_", "cblas_{}_64")),
    *(Spelling(name, 64) for name in ("scipy_{}_64_", "scipy_cblas_{}64_")),
]


def preloaded(*command, library=BLAS_LIBRARY, moduli="", counts="1", cwd=None, **environment):
    environment = os.environ | environment | {"LD_PRELOAD": str(library)}
    environment |= {"TILEWRIGHT_BLAS_MODULI": moduli, "TILEWRIGHT_BLAS_COUNTS": counts}
    return subprocess.run(
        list(map(str, command)),
        env=environment,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=120,
    )


def count_line(routine, emulated=0, host=0, native=0):
    return (
        f"tilewright_blas: {routine}: {emulated} emulated, {host} by the program's BLAS, "
        f"{native} native\n"
    )
