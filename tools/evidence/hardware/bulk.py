"""Bulk copies and reductions without a tensor map."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tools.evidence.hardware.copy_kernel import COMMIT_AND_WAIT, copy_launch, wait_for
from tools.evidence.hardware.probe import Probe, random_bits
from ttlit.launch.memory import Allocation
from ttlit.launch.ptx_launch import PtxLaunch

_SIGNAL = "mbarrier::complete_tx::bytes"
_PEER = """xor.b32 %w0, %rank, 1; mapa.shared::cluster.u32 %w1, %tiles, %w0;
mapa.shared::cluster.u32 %w2, %bar, %w0;"""


def _launch(body: str, cluster: int = 1) -> PtxLaunch:
    return copy_launch(body, Allocation("tensor", random_bits(body + " tensor", 2048)), cluster=cluster)


def probes() -> Iterator[Probe]:
    for space in ("cta", "cluster"):
        body = f"cp.async.bulk.shared::{space}.global.{_SIGNAL} [%tiles+48], [%tensor+16], 1040, [%bar];"
        yield Probe(f"load-{space}", partial(_launch, body + wait_for(1040)))
    body = f"cp.async.bulk.global.shared::cta.bulk_group [%tensor+32], [%tiles+16], 528; {COMMIT_AND_WAIT}"
    yield Probe("store", partial(_launch, body))
    body = f"""mov.b16 %mask, 3; mad.lo.u32 %place, %rank, 512, %tiles; mad.wide.u32 %at, %rank, 80, %tensor;
cp.async.bulk.shared::cluster.global.{_SIGNAL}.multicast::cluster [%place], [%at], 256, [%bar], %mask;"""
    yield Probe("multicast", partial(_launch, body + wait_for(512), 2))
    to_peer = f"shared::cluster.shared::cta.{_SIGNAL}"
    for name, opcode in (
        ("peer", f"cp.async.bulk.{to_peer}"),
        ("peer-add", f"cp.reduce.async.bulk.{to_peer}.add.u32"),
    ):
        body = f"{_PEER} {opcode} [%w1+1024], [%tiles+16], 512, [%w2]; {wait_for(512)}"
        yield Probe(name, partial(_launch, body, 2))
    reductions = [
        "add.u32",
        "add.u64",
        "add.f32",
        "add.f64",
        "add.noftz.f16",
        "add.noftz.bf16",
        "min.s32",
        "min.f16",
    ]
    for reduction in [
        *reductions,
        "max.u64",
        "max.bf16",
        "inc.u32",
        "dec.u32",
        "and.b32",
        "or.b64",
        "xor.b32",
    ]:
        body = f"cp.reduce.async.bulk.global.shared::cta.bulk_group.{reduction} [%tensor], [%tiles], 2048;"
        yield Probe(f"reduce-{reduction}", partial(_launch, body + COMMIT_AND_WAIT))
