"""TTGIR's layouts as Gluon's, each named once above the kernel."""

from __future__ import annotations

from typing import Any

from ttlit.fuzz.programs.writer import Unsayable, Writer, call
from ttlit.ir.types import Record, Type

_CONSTRUCTORS = {
    "ttg.blocked": "gl.BlockedLayout({sizePerThread}, {threadsPerWarp}, {warpsPerCTA}, {order})",
    "ttg.linear": "gl.DistributedLinearLayout({register}, {lane}, {warp}, {block}, {shape})",
    "ttg.slice": "gl.SliceLayout({dim}, {parent})",
    "ttg.dot_op": "gl.DotOperandLayout({opIdx}, {parent}, {kWidth})",
    "ttg.nvidia_mma": "gl.NVMMADistributedLayout([{versionMajor}, 0], {warpsPerCTA}, {instrShape})",
    "ttg.amd_mfma": "gl.amd.AMDMFMALayout({version}, {instrShape}, {isTransposed}, {warpsPerCTA})",
    "ttg.swizzled_shared": "gl.SwizzledSharedLayout({vec}, {perPhase}, {maxPhase}, {order})",
    "ttg.nvmma_shared": "gl.NVMMASharedLayout({swizzlingByteWidth}, {elementBitWidth}, {rank}, {transposed})",
    "ttng.tensor_memory_encoding": "blackwell.TensorMemoryLayout(({blockM}, {blockN}), {colStride})",
}
_DEFAULTS = {"kWidth": 0, "rank": 2}
_KEYWORDS = {"CGALayout": "cga_layout", "tilesPerWarp": "tiles_per_warp", "fp4Padded": "fp4_padded"}


def layout_of(w: Writer, type_: Type) -> str:
    if not type_.layout:
        raise Unsayable("a tensor with no layout")
    return _named(w, type_.layout)


def _named(w: Writer, layout: Record) -> str:
    if layout.name not in _CONSTRUCTORS:
        raise Unsayable(f"the layout `#{layout.name}`")
    fields = {**_DEFAULTS, **{key: _listed(each) for key, each in layout.fields.items()}}
    if "lane" in fields:
        bases = [basis for key in ("register", "lane", "warp", "block") for basis in fields[key]]
        fields["shape"] = [1 << max(axis).bit_length() for axis in zip(*bases, strict=True)]
    if "parent" in fields:
        fields["parent"] = _named(w, layout.fields["parent"])
    text = _CONSTRUCTORS[layout.name].format(**fields)
    if more := {name: fields[key] for key, name in _KEYWORDS.items() if key in fields}:
        text = f"{text[:-1]}, {call('', **more)[1:]}"
    wish = layout.name.partition(".")[2].removesuffix("_encoding")
    return w.define("sliced" if wish == "slice" else wish, text)


def _listed(field: Any) -> Any:
    return list(map(_listed, field)) if isinstance(field, tuple) else field


def laid_out(w: Writer, type_: Type) -> list[str]:
    """The last argument of what makes a tensor, which only Gluon has."""
    return [layout_of(w, type_)] if w.is_gluon and type_.shape else []
