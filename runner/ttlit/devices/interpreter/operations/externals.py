"""Calls of the vendors' libraries. AMD's functions are NVIDIA's, with other names and limits."""

from __future__ import annotations

import re

import numpy as np

from ttlit.devices.interpreter.operations import functions, libdevice
from ttlit.devices.interpreter.operations.functions import Function
from ttlit.devices.interpreter.table import Compute, Site, means

_AMD_SYMBOL = re.compile(r"__(?:ocml|ockl)_(\w+)_[fiu](?:16|32|64)|__triton_hip_(\w+)")
_NVIDIA_NAMES = {
    "i0": "cyl_bessel_i0",
    "i1": "cyl_bessel_i1",
    "iabs": "abs",
    "len3": "norm3d",
    "len4": "norm4d",
    "ncdf": "normcdf",
    "ncdfinv": "normcdfinv",
    "popcount": "popc",
    "pown": "powi",
    "rlen3": "rnorm3d",
    "rlen4": "rnorm4d",
}
# Triton computes this one as 1 - 2 / (exp(2 |x|) + 1), which cancels near zero.
_FAST_TANH = Function(np.tanh, 2, 2.0**-21)


def _of_amd(site: Site, name: str) -> Compute | None:
    if name == "fast_tanhf":
        return functions.approximated(site, _FAST_TANH)
    if name in functions.AMD_ULPS:
        return functions.approximated(site, functions.on_amd(name, libdevice.APPROXIMATE[name]))
    return libdevice.lookup(site, _NVIDIA_NAMES.get(name, name))


@means("tt.extern_elementwise", ignoring="libname libpath pure")
def _external(site: Site) -> Compute:
    symbol, compute = site.attribute("symbol"), None
    if symbol.startswith("__nv_"):
        compute = libdevice.lookup(site, symbol.removeprefix("__nv_"))
    elif found := _AMD_SYMBOL.fullmatch(symbol):
        compute = _of_amd(site, found[1] or found[2])
    if not compute:
        raise site.lacks(f"of `{symbol}`")
    return compute
