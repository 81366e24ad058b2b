"""How a device reports shared and tensor memory: whole allocations, word by word, in PTX of our own.

The interpreter's layouts then say where each element is, so neither the lowering of the writer nor that of
the reader has a say in what is seen.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ttlit.base.arrays import Array
from ttlit.devices.interpreter.gpu.layouts import TENSOR_MEMORY_ROWS, is_in_tensor_memory, placement
from ttlit.devices.interpreter.gpu.windows import Window
from ttlit.ir.flow import Flow, views_of
from ttlit.ir.model import Module, Operation
from ttlit.triage.observe.samples import Held
from ttlit.triage.observe.sites import Site

_MAKERS = ("ttg.local_alloc", "ttng.tmem_alloc")
_WORD, _WARP = 4, 32


@dataclass(frozen=True)
class Dump:
    is_tensor_memory: bool
    start: int  # a byte, or a column
    row: int
    words: int  # in each CTA's shared memory, or each row of tensor memory
    threads: int  # of the reader's partition

    @property
    def slots(self) -> int:
        return self.words if self.is_tensor_memory else -(-self.words // self.threads)

    def loads(self) -> Iterator[str]:
        """For each slot, the code that leaves its word in `%ttlit_c`."""
        first = "mov.u32 %ttlit_a, %tid.x;\n"
        if self.is_tensor_memory:
            first += "and.b32 %ttlit_a, %ttlit_a, 96;\nshl.b32 %ttlit_a, %ttlit_a, 16;\n"
        else:
            first += f"and.b32 %ttlit_a, %ttlit_a, {self.threads - 1};\nmov.b32 %ttlit_d, global_smem;\n"
        for slot in range(self.slots):
            yield ("" if slot else first) + (
                self._column(slot) if self.is_tensor_memory else self._word(slot)
            )

    def _column(self, slot: int) -> str:
        load = f"tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%ttlit_c}}, [%ttlit_a+{self.start + slot}];\n"
        return load + "tcgen05.wait::ld.sync.aligned;\n"

    def _word(self, slot: int) -> str:
        return (
            f"add.u32 %ttlit_b, %ttlit_a, {slot * self.threads};\n"
            f"min.u32 %ttlit_b, %ttlit_b, {self.words - 1};\n"
            f"mad.lo.u32 %ttlit_b, %ttlit_b, {_WORD}, %ttlit_d;\n"
            f"ld.shared.b32 %ttlit_c, [%ttlit_b+{self.start}];\n"
        )

    def held(self, visits: Mapping[tuple[int, int], Array], window: Window) -> Held:
        """`visits` has the slots of each CTA and warp. Of tensor memory, a warp sees only its own rows."""
        words = np.zeros(
            (window.space.banks + self.row, max(self.words, self.slots * self.threads)), np.uint32
        )
        is_seen = np.zeros(len(words), bool)
        for (cta, warp), slots in visits.items():
            if self.is_tensor_memory:
                bank = cta * TENSOR_MEMORY_ROWS + warp * _WARP % TENSOR_MEMORY_ROWS + np.arange(_WARP)
                words[bank, : self.words] = slots
            else:
                bank, lanes = np.array(cta), warp * _WARP % self.threads + np.arange(_WARP)
                words[cta, lanes[:, None] + self.threads * np.arange(self.slots)] = slots
            is_seen[bank] = True
        banks = np.add.outer(window.copies, window.banks.reshape(-1) + self.row)
        elements = np.broadcast_to(np.arange(window.offsets.size), banks.shape)[is_seen[banks]]
        places = window.offsets.reshape(-1)[elements][:, None] + np.arange(window.element.size)
        data = words.view(np.uint8)[banks[is_seen[banks]][:, None], places]
        return Held(np.ascontiguousarray(data).view(f"u{window.element.size}").reshape(-1), elements, None)


def _by_line(module: Module) -> dict[object, list[Operation]]:
    found = defaultdict[object, list[Operation]](list)
    for operation in (each for each in module.kernel.walk() if each.name in _MAKERS):
        found[operation.name, operation.line, operation.results[0].type.shape].append(operation)
    return found


def _warps(module: Module) -> dict[int, int]:
    """By the id of each operation."""
    found = dict.fromkeys((each.id for each in module.root.walk()), module.root.attribute("ttg.num-warps", 4))
    for operation in (each for each in module.root.walk() if each.name == "ttg.warp_specialize"):
        partitions = operation.regions[1][0].operations[0].regions
        for region, count in zip(partitions, operation.attribute("partitionNumWarps"), strict=True):
            found |= {inner.id: count for block in region for op in block.operations for inner in op.walk()}
    return found


def dumps_of(module: Module, allocated: Module, sites: Sequence[Site], *, sees_tmem: bool) -> dict[int, Dump]:
    """By site, for those that can be seen. `allocated` is the module once its buffers have their places."""
    flow, warps, later = Flow(module), _warps(module), _by_line(allocated)
    placed = [
        (views_of(flow, ours.results[0]), theirs)
        for key, alike in _by_line(module).items()
        if len(alike) == len(later[key])
        for ours, theirs in zip(alike, later[key], strict=True)
    ]
    found = {}
    for number, site in enumerate(sites):
        makers = [maker for views, maker in placed if site.value in views]
        if not site.reader or len(makers) != 1 or site.value.type.element.pointee:
            continue
        type_ = makers[0].results[0].type
        is_tmem = is_in_tensor_memory(type_)
        start = makers[0].attribute("tensor_memory_col_offset" if is_tmem else "allocation.offset")
        if is_tmem and (not sees_tmem or "fp4Padded = true" in type_.text):
            continue
        if isinstance(start, int) and placement(type_).is_known and placement(type_).size >= _WORD:
            row, words = (
                makers[0].attribute("tensor_memory_row_offset", 0),
                -(-placement(type_).size // _WORD),
            )
            found[number] = Dump(is_tmem, start, row, words, _WARP * warps[site.reader.id])
    return found
