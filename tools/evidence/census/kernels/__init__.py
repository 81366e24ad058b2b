"""The kernels of the census. Each module's `specimens()` yields those that this Triton can express."""

from __future__ import annotations

import importlib

from tools.evidence.census.specimen import Specimen

_TRITON_MODULES = ("elementwise", "collective", "dots", "descriptors")
_GLUON_MODULES = ("gluon_shared", "gluon_tmem", "gluon_clusters", "gluon_recent")


def all_specimens() -> list[Specimen]:
    import triton

    gluon = tuple(map(int, triton.__version__.split(".")[:2])) >= (3, 6)  # its API changed until then
    names = _TRITON_MODULES + (_GLUON_MODULES if gluon else ())
    return [
        specimen for name in names for specimen in importlib.import_module(f"{__name__}.{name}").specimens()
    ]
