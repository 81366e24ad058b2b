"""How a device reports the values at sites.

The compiler is given only comments, as inline assembly. They become stores in the finished PTX, so no part of
the lowering that is under suspicion has a hand in them. Each thread appends to a log of its own: a site's
number plus one, and then the registers in which it holds the value, in slots of 8 bytes.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ttlit.base.arrays import Array
from ttlit.base.errors import CannotJudge
from ttlit.ir.model import Module, Operation, Value
from ttlit.ir.types import Type
from ttlit.launch.memory import Allocation
from ttlit.launch.ptx_launch import Pointer, PtxLaunch
from ttlit.triage.observe.dumps import Dump
from ttlit.triage.observe.sites import PROBE

_MARK = re.compile(r"// ttlit (\d+)(?: (\d+) (\S+))?[ \t]*$", re.M)
_CONSTRAINTS = {1: "b", 8: "h", 16: "h", 32: "r", 64: "l"}
_PROLOGUE = """
.reg .b64 %ttlit_at, %ttlit_end, %ttlit_wide;
.reg .b32 %ttlit_a, %ttlit_b, %ttlit_c, %ttlit_d;
.reg .pred %ttlit_on;
mov.u32 %ttlit_a, %ctaid.z;
mov.u32 %ttlit_b, %ctaid.y;
mad.lo.u32 %ttlit_a, %ttlit_a, {height}, %ttlit_b;
mov.u32 %ttlit_b, %ctaid.x;
mad.lo.u32 %ttlit_a, %ttlit_a, {width}, %ttlit_b;
sub.u32 %ttlit_a, %ttlit_a, {first};
setp.lt.u32 %ttlit_on, %ttlit_a, {count};
mov.u32 %ttlit_b, %tid.x;
mad.lo.u32 %ttlit_a, %ttlit_a, {threads}, %ttlit_b;
ld.param.u64 %ttlit_at, [ttlit_log];
mad.wide.u32 %ttlit_at, %ttlit_a, {stride}, %ttlit_at;
add.u64 %ttlit_end, %ttlit_at, {usable};
selp.b64 %ttlit_end, %ttlit_end, 0, %ttlit_on;
"""


def _bits(type_: Type) -> int:
    return 64 if type_.element.pointee else type_.element.bits


def mark_of(site: int, type_: Type) -> str:
    return f"// ttlit {site} {_bits(type_)} $1"


def marked(module: Module) -> Module:
    """With each probe as assembly that Triton can compile."""

    def assembly(text: str, constraints: str, operands: Sequence[Value], result: Type) -> Operation:
        properties = {"asm_string": f'"{text}"', "constraints": f'"{constraints}"'}
        properties |= {"packed_element": "1 : i32", "pure": "false"}
        return Operation("tt.elementwise_inline_asm", tuple(operands), (Value(result),), properties)

    def marks(probe: Operation) -> list[Operation]:
        site, type_ = probe.attribute("site"), probe.operands[0].type
        head = assembly(f"// ttlit {site}", "=r", (), Type("i32"))
        if type_.kind == "!ttg.memdesc":
            return [head]
        letter = _CONSTRAINTS[_bits(type_)]
        result = type_.with_element("i64") if type_.element.pointee else type_
        return [head, assembly(mark_of(site, type_), f"={letter},{letter}", probe.operands, result)]

    return Module(module.root.spliced({op.id: marks(op) for op in module.root.walk() if op.name == PROBE}))


def slot_counts(ptx: str, dumps: Mapping[int, Dump]) -> dict[int, int]:
    """How many slots of a thread each site's value takes. LLVM may have unrolled a loop around it."""
    marks = Counter((int(site), bool(bits)) for site, bits, _ in _MARK.findall(ptx))
    heads = {site: count for (site, is_register), count in marks.items() if not is_register}
    if any(marks[site, True] % count for site, count in heads.items()):
        raise CannotJudge("LLVM has moved the probes apart, so their registers cannot be told")
    return {
        site: dumps[site].slots if site in dumps else marks[site, True] // count
        for site, count in heads.items()
    }


@dataclass(frozen=True, eq=False)
class Log:
    launch: PtxLaunch
    slots: Array  # by CTA, thread and position
    counts: dict[int, int]

    def entries(self, cta: int, warp: int) -> Iterator[tuple[int, Array]]:
        """Each site that the warp reached, with its lanes' registers. Triton's warps do not diverge there."""
        lanes, at = self.slots[cta, 32 * warp : 32 * warp + 32], 0
        while at < lanes.shape[1] and (site := int(lanes[0, at]) - 1) in self.counts:
            yield site, lanes[:, at + 1 : at + 1 + self.counts[site]]
            at += 1 + self.counts[site]


def logging(launch: PtxLaunch, dumps: Mapping[int, Dump], ctas: range, capacity: int) -> Log:
    """A launch in which each thread of those CTAs fills about `capacity` slots at most."""
    counts = slot_counts(launch.ptx, dumps)
    length = capacity + max(counts.values(), default=0) + 2
    slots = np.zeros((len(ctas), launch.threads, length), np.uint64)

    def append(register: str = "%ttlit_c", bits: int = 32) -> str:
        return f"@%ttlit_on st.global.b{bits} [%ttlit_at], {register};\nadd.u64 %ttlit_at, %ttlit_at, 8;\n"

    def stores(mark: re.Match[str]) -> str:
        site, bits, register = int(mark[1]), int(mark[2] or 0), mark[3]
        if bits == 1:
            return f"selp.b32 %ttlit_c, 1, 0, {register};\n{append()}"
        if bits:
            return append(register, max(bits, 16))
        head = f"setp.lt.u64 %ttlit_on, %ttlit_at, %ttlit_end;\nmov.u32 %ttlit_c, {site + 1};\n"
        return "".join(code + append() for code in (head, *(dumps[site].loads() if site in dumps else ())))

    sizes = {"width": launch.grid[0], "height": launch.grid[1], "first": ctas.start, "count": len(ctas)}
    prologue = _PROLOGUE.format(threads=launch.threads, stride=8 * length, usable=8 * capacity, **sizes)
    entry = re.search(rf"(\.entry\s+{re.escape(launch.entry)}\s*\([^)]*?)\s*(\)[^{{]*\{{)", launch.ptx)
    assert entry
    head = f"{launch.ptx[: entry.start()]}{entry[1]},\n.param .u64 ttlit_log\n{entry[2]}"
    return Log(
        replace(
            launch,
            ptx=head + prologue + _MARK.sub(stores, launch.ptx[entry.end() :]),
            cubin=b"",
            parameters=(*launch.parameters, Pointer(len(launch.allocations))),
            allocations=(
                *launch.allocations,
                Allocation("the log of probes", slots.reshape(-1).view(np.uint8)),
            ),
        ),
        slots,
        counts,
    )
