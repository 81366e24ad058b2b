"""`--probe`: shows the values that a user names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ttlit.base.arrays import Array
from ttlit.base.errors import BadTest, did_you_mean
from ttlit.header.model import Case
from ttlit.ir.flow import Flow, views_of
from ttlit.ir.model import Module, Value
from ttlit.running.options import Options
from ttlit.running.result import count
from ttlit.triage.observe import words
from ttlit.triage.observe.bench import Bench
from ttlit.triage.observe.samples import Sample
from ttlit.triage.observe.sites import (
    COMBINING,
    Site,
    holds_numbers,
    in_flight,
    instrumented,
    memory_sites,
    walk,
)
from ttlit.triage.observe.watching import interpreted, watched
from ttlit.triage.one_launch import alone
from ttlit.verdict import mismatch

_SHOWN_MOMENTS = 3
_SHOWN_SITES = 4


@dataclass(frozen=True)
class Probed:
    text: str
    tensors: dict[str, Array]


def _values(module: Module) -> Iterator[Site]:
    for operation in walk(module.root):
        arguments = [] if operation.name in COMBINING else operation.blocks
        for value in (*operation.results, *(a for block in arguments for a in block.arguments)):
            yield Site(value, operation)


def _is_asked(value: Value, wanted: str) -> bool:
    return value.line == int(wanted) if wanted.isdigit() else value.name == wanted.removeprefix("%")


def _sites(module: Module, wanted: str) -> list[Site]:
    asked = [site for site in _values(module) if _is_asked(site.value, wanted)]
    flow, unreadable = Flow(module), in_flight(module)
    views = {
        view
        for site in asked
        if site.value.type.kind == "!ttg.memdesc"
        for view in views_of(flow, site.value)
    }
    in_registers = [site for site in asked if holds_numbers(site.value.type) and site.value not in unreadable]
    return in_registers + [site for site in memory_sites(module) if site.value in views]


def _require_known(module: Module, wanted: str) -> None:
    if not any(_is_asked(site.value, wanted) for site in _values(module)):
        hint = did_you_mean(wanted, [f"%{site.value.name}" for site in _values(module) if site.value.name])
        raise BadTest(
            f"--probe {wanted}: the kernel has no such value{hint or '; give `%NAME`, or its line'}"
        )
    if not _sites(module, wanted):
        raise BadTest(
            f"--probe {wanted}: its numbers cannot be read where it is made; probe the result of the wait or "
            "the load that follows it"
        )


def probe(case: Case, options: Options, wanted: Sequence[str]) -> Probed:
    if not case.file.calls:
        return _probe(Bench(case, options), wanted)
    benches = [Bench(alone(case, options, index), options) for index in range(len(case.file.calls))]
    found = [[w for w in wanted if any(_is_asked(s.value, w) for s in _values(b.written))] for b in benches]
    for each in set(wanted).difference(*found):
        _require_known(benches[0].written, each)
    text, tensors = "", dict[str, Array]()
    for number, (call, bench, own) in enumerate(zip(case.file.calls, benches, found, strict=True), 1):
        if own:
            probed = _probe(bench, own)
            text += f"LAUNCH {number}, `{call.kernel}` on line {call.line}\n{probed.text}"
            tensors |= {f"launch {number}/{key}": tensor for key, tensor in probed.tensors.items()}
    return Probed(text, tensors)


def _probe(bench: Bench, wanted: Sequence[str]) -> Probed:
    for each in wanted:
        _require_known(bench.written, each)
    on_device = {
        each: _sites(bench.lowered, each) if bench.device.runs_lowered_code else [] for each in wanted
    }
    meant_only = {each: _sites(bench.written, each) for each in wanted if not on_device[each]}
    lines, samples = [], []
    if sites := _distinct(on_device):
        watch = watched(bench, sites)
        samples += watch.samples
        if watch.failure:
            lines.append(
                f"with the probes, the launch ends in {watch.failure.kind}; this is what came before"
            )
    if others := _distinct(meant_only):
        watch = interpreted(bench, instrumented(bench.written, others), others)
        samples += watch.samples
        if bench.device.runs_lowered_code:
            lines.append(
                f"the passes leave nothing of {', '.join(meant_only)}, so only the interpreter has it"
            )
    if watch.is_cut_short or len(watch.programs) < bench.program_count:
        lines.append(f"there was room to watch {count(len(watch.programs), 'program')}, from the first on")

    tensors = {}
    for index, site in enumerate([*sites, *others]):
        own = [sample for sample in samples if sample.site is site]
        lines += _described(site, own) if index < _SHOWN_SITES * len(wanted) else ()
        for sample in own:
            key = (
                f"{words.name_of(site.value)}:{site.value.line}:{site.operation.name}#{index}/{sample.moment}"
            )
            tensors[f"{key}/interpreter"] = sample.expected
            tensors |= {f"{key}/{bench.device.name}": sample.actual} if sample.held else {}
    return Probed("".join(f"{line}\n" for line in lines), tensors)


def _distinct(sites: dict[str, list[Site]]) -> list[Site]:
    return list({(site.value, site.reader): site for each in sites.values() for site in each}.values())


def _described(site: Site, samples: Sequence[Sample]) -> Iterator[str]:
    type_, wrong = site.value.type, [sample for sample in samples if sample.is_wrong]
    where = f", as line {site.reader.line} reads it" if site.reader else ""
    shape = "".join(f"{size}x" for size in type_.shape)
    origin = f"line {site.value.line}, {site.operation.name}"
    yield f"{words.name_of(site.value)} ({origin}, {shape}{type_.element}{where})"
    seen = sum(sample.held is not None for sample in samples)
    agreement = (
        f"; the device had it at {seen}, and differs from the interpreter at {len(wrong)}" if seen else ""
    )
    yield f"  made at {count(len(samples), 'moment')}{agreement}"
    for sample in (wrong or samples)[:_SHOWN_MOMENTS]:
        open_ = sample.reading.undetermined
        place = f"{words.name_in(sample)}, " if sample.view else ""
        yield f"  {place}{sample.moment}" + (
            f"; undetermined in {mismatch.share(open_)}" if open_.any() else ""
        )
        yield f"    interpreter {words.glance(sample.expected)}"
        if sample.held:
            yield f"    device      {words.glance(sample.actual)}"
        if sample.is_wrong:
            yield f"    wrong in {mismatch.share(sample.wrong)}"
            yield from (f"    {line}" for line in words.differences(sample))
