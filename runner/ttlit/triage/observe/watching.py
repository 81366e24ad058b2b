"""Runs a kernel with probes, on its device and in the interpreter, and pairs what they give."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ttlit.base.arrays import Array
from ttlit.base.errors import CannotJudge, Failure
from ttlit.compiler.assembling import assemble
from ttlit.devices.device import PtxDevice
from ttlit.devices.interpreter import doubts
from ttlit.devices.interpreter.gpu.storage import MemDesc
from ttlit.devices.interpreter.tasks import Observers, Task
from ttlit.devices.interpreter.values import Tensor, element_of
from ttlit.ir.model import Module, Operation
from ttlit.launch.abi import lower
from ttlit.launch.memory import Bytes
from ttlit.running.terms import allocated_ir
from ttlit.triage.observe import logs
from ttlit.triage.observe.bench import Bench
from ttlit.triage.observe.dumps import Dump, dumps_of
from ttlit.triage.observe.samples import Held, Moment, Sample, elements_of, storages_of
from ttlit.triage.observe.sites import PROBE, Site, destination, instrumented

_LOG_BYTES = 24 * 2**20  # for the programs after the first
_MOST_SLOTS = 2**16  # of one thread
_MOST_ELEMENTS = 2**25


@dataclass
class Watch:
    samples: list[Sample] = field(default_factory=list)  # in an order in which causes precede effects
    executed: list[Operation] = field(default_factory=list)  # in that order
    writes: list[tuple[int, Operation, MemDesc]] = field(default_factory=list)  # each with its step
    programs: range = range(0)  # that were watched
    is_cut_short: bool = False  # as the logs were full
    memory: list[Bytes] = field(default_factory=list)  # as the launch left it
    failure: Failure | None = None  # of the launch


def interpreted(bench: Bench, module: Module, sites: Sequence[Site], first: int = 0) -> Watch:
    """From the program `first` on, as far as there is room. The module has its probes."""
    watch, visits, kept = Watch(programs=range(first, first)), Counter[Any](), 0

    def observe(task: Task, operation: Operation, _: Sequence[Any]) -> None:
        nonlocal kept
        program = task.program.number - 1
        if program == watch.programs.stop and kept * (1 + 1 / max(len(watch.programs), 1)) * 8 < _LOG_BYTES:
            watch.programs = range(first, program + 1)
        if program not in watch.programs:
            return
        if operation.name != PROBE:
            watch.executed.append(operation)
            if (written := destination(operation)) and isinstance(view := task.frame[written], MemDesc):
                watch.writes.append((len(watch.executed), operation, view))
        elif kept > _MOST_ELEMENTS:
            watch.is_cut_short = True
        else:
            site, value = sites[operation.attribute("site")], task.frame[operation.operands[0]]
            view = value if isinstance(value, MemDesc) else None
            if view:
                value = view.allocation.storage.read(view.window.indices[0], view.window.element, None)
            elif site.reader:  # a view that its reader's predicate guards
                value = Tensor(np.zeros(site.value.type.shape, np.uint8), None, doubts.UNWRITTEN.at(None))
            kept += max(value.data.size, 128, view.allocation.storage.data.size // 4 if view else 0)
            trips = tuple((index.name, number) for index, number in task.trips)
            moment = Moment(task.program.position, task.name, trips, visits[program, site])
            visits[program, site] += 1
            watch.samples.append(Sample(site, moment, value, len(watch.executed), view))

    bench.interpret(module, Observers(observe))
    return watch


def watched(bench: Bench, sites: Sequence[Site], first: int = 0) -> Watch:
    """On the bench's device. The sites are those of its last TTGIR."""
    assert isinstance(bench.device, PtxDevice)
    kernel = bench.lowered.kernel
    # A device has its own addresses, which the kernel's pointers tell.
    pointers = [Site(a, kernel) for a in kernel.blocks[0].arguments if a.type.pointee]
    sites = [*sites, *(site for site in pointers if all(site.value is not other.value for other in sites))]
    module = instrumented(bench.lowered, sites)
    watch = interpreted(bench, module, sites, first)
    try:
        compiled, text = bench.compile(logs.marked(module), trace=any(site.reader for site in sites))
    except Failure as failure:
        raise CannotJudge(f"the kernel does not compile with probes in it: {failure.message}") from None
    launch, numbers = lower(bench.launch(compiled)), {site: number for number, site in enumerate(sites)}
    dumps: dict[int, Dump] = {}
    if compiled.passes:
        # Only the emulator is sure to put a kernel's tensor memory at column 0.
        allocated = bench.read(allocated_ir(compiled.passes))
        dumps = dumps_of(bench.lowered, allocated, sites, sees_tmem=not bench.device.is_hardware)
    counts, needed = logs.slot_counts(launch.ptx, dumps), Counter[Any]()
    for sample in watch.samples:
        needed[sample.moment.program, sample.moment.partition] += 1 + counts.get(numbers[sample.site], 0)
    capacity = max(needed.values(), default=0)
    watch.is_cut_short |= capacity > _MOST_SLOTS
    ctas = range(watch.programs.start * launch.cluster, watch.programs.stop * launch.cluster)
    log = logs.logging(launch, dumps, ctas, min(capacity, _MOST_SLOTS))
    toolchain = compiled.toolchain if bench.device.is_hardware else None
    cubin = assemble(log.launch.ptx, toolchain.ptxas) if toolchain else b""
    try:
        bench.device.run_ptx(replace(log.launch, cubin=cubin), bench.lenient())
    except Failure as failure:
        watch.failure = failure
    watch.memory = [allocation.data for allocation in launch.allocations]
    _pair(bench, watch, log, numbers, bench.compiler.layouts(text), dumps)
    return watch


def _pair(
    bench: Bench,
    watch: Watch,
    log: logs.Log,
    numbers: dict[Site, int],
    layouts: dict[str, Any],
    dumps: dict[int, Dump],
) -> None:
    cluster, threads = log.launch.cluster, log.launch.threads
    # By program and site, then by CTA and warp: the registers of each visit.
    found: dict[Any, dict[tuple[int, int], list[Array]]] = defaultdict(lambda: defaultdict(list))
    for cta in range(len(log.slots)):
        for warp in range(threads // 32):
            for number, registers in log.entries(cta, warp):
                found[watch.programs[cta // cluster], number][cta % cluster, warp].append(registers)

    places: dict[int, Array | None] = {}
    shifts: dict[int, int] = {}
    paired = []
    for sample in watch.samples:
        number, type_ = numbers[sample.site], sample.site.value.type
        warps = found[bench.program_number(sample.moment.program), number]
        visits = {
            key: each[sample.moment.visit] for key, each in warps.items() if len(each) > sample.moment.visit
        }
        is_whole = bool(visits) and len(visits) == len(warps)
        if sample.site.reader:
            if is_whole and sample.view and number in dumps:
                sample = replace(sample, held=dumps[number].held(visits, sample.view.window))
            paired.append(sample)
            continue
        if number not in places and type_.shape:
            bases = layouts.get(logs.mark_of(number, type_))
            places[number] = elements_of(bases, type_.shape, log.counts.get(number, 0)) if bases else None
            if places[number] is None and number in log.counts:
                raise CannotJudge(f"Triton {bench.kernel.triton} does not say which thread holds an element")
        if is_whole:
            held = _held(visits, places.get(number), threads, element_of(type_).size)
            if type_.element.pointee:
                held = replace(held, bits=_translated(sample, held, shifts))
            sample = replace(sample, held=held)
        paired.append(sample)
    watch.samples = paired


def _held(visits: dict[tuple[int, int], Array], places: Array | None, threads: int, size: int) -> Held:
    first_warp = min(warp for _, warp in visits)  # of the partition
    bits, elements, owners = [], [], []
    for (cta, warp), registers in visits.items():
        bits.append(registers)
        at = 0 if places is None else places[cta % places.shape[0], (warp - first_warp) % places.shape[1]]
        elements.append(np.broadcast_to(at, registers.shape))
        owners.append(np.broadcast_to(cta * threads + 32 * warp + np.arange(32)[:, None], registers.shape))
    return Held(np.ravel(bits).astype(f"u{size}"), np.ravel(elements), np.ravel(owners))


def _translated(sample: Sample, held: Held, shifts: dict[int, int]) -> Array:
    """Addresses in the interpreter's terms. Those outside the pointer arguments are taken as right."""
    meant = sample.meant.data.reshape(-1)[held.elements]
    storages = storages_of(meant)
    if sample.site.operation.name == "tt.func":
        shifts.setdefault(int(storages[0]), int(meant[0]) - int(held.bits.view(np.int64)[0]))
    addresses = meant.copy()
    for storage, shift in shifts.items():
        addresses = np.where(storages == storage, held.bits.view(np.int64) + shift, addresses)
    return np.asarray(addresses.view(np.uint64))
