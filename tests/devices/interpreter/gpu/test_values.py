"""Operations that the suite does not use, each on one tile and held to torch."""

import pytest

TILE = """\
// INPUT: x = desc({x})
// OUTPUT: y = desc(empty(128, 32, dtype={result}))
// EXPECT: {expect}
#rows = #ttg.blocked<{{sizePerThread = [1, 32], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1],
                      order = [0, 1]}}>
#plain = #ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}}>
#blocks = #ttng.tensor_memory_encoding<blockM = 128, blockN = 32, colStride = 1>
!in = tensor<128x32x{given}, #rows>
!out = tensor<128x32x{result}, #rows>
!indices = tensor<128x32xi32, #rows>
!shared = !ttg.memdesc<128x32x{given}, #plain, #ttg.shared_memory, mutable>
!tmem = !ttg.memdesc<128x32x{given}, #blocks, #ttng.tensor_memory, mutable>
module attributes {{"ttg.num-warps" = 4 : i32, ttg.target = "cuda:100"}} {{
  tt.func public @tile(%x: !tt.tensordesc<128x32x{given}>, %y: !tt.tensordesc<128x32x{result}>) {{
    %c0 = arith.constant 0 : i32
    %true = arith.constant true
    %v = tt.descriptor_load %x[%c0, %c0] : !tt.tensordesc<128x32x{given}> -> !in
    {body}
    tt.descriptor_store %y[%c0, %c0], %r : !tt.tensordesc<128x32x{result}>, !out
    tt.return
  }}
}}
"""
COLUMNS = "randint(0, 32, (128, 32), dtype=i32)"
PERMUTATIONS = "randn(128, 32).argsort(1).to(i32)"
GATHER = """%m = ttg.local_alloc %v : (!in) -> !shared
    %r = ttg.local_gather %m[%v] {axis = 1 : i32} : !shared, !indices -> !out"""
SCATTER = """%m = ttg.local_alloc : () -> !shared
    %twice = arith.addi %v, %v : !in
    ttg.local_scatter %m[%v], %twice {axis = 1 : i32} : !shared, !indices, !in
    %r = ttg.local_load %m : !shared -> !out"""
ATOMIC = """%m = ttg.local_alloc %v : (!in) -> !shared
    %old = ttg.local_atomic_scatter_rmw add, %m[%v], %v {axis = 1 : i32} : (!shared, !in, !indices) -> !in
    %r = ttg.local_load %m : !shared -> !out"""
LINE = "tensor<128xf32, #ttg.slice<{dim = 1, parent = #rows}>>"
REDUCE = f"""%m = ttng.tmem_alloc %v : (!in) -> !tmem
    %all, %line = ttng.tmem_load %m {{redOp = #ttng.redOp<min>, abs = true}} : !tmem -> !in, {LINE}
    %column = tt.expand_dims %line {{axis = 1 : i32}} : {LINE} -> tensor<128x1xf32, #rows>
    %r = tt.broadcast %column : tensor<128x1xf32, #rows> -> !out"""
HALVES = "!ttg.memdesc<128x64xf16, #ttng.tensor_memory_encoding<blockM = 128, blockN = 64, colStride = 1>"
HALVES += ", #ttng.tensor_memory, mutable"
REUSE = f"""%e = math.exp %v : !in
    %m = ttng.tmem_alloc %e : (!in) -> !tmem
    %halves = ttg.memdesc_reinterpret %m : !tmem -> {HALVES}>
    %left = ttng.tmem_subslice %halves {{offset = 0 : i32}} : {HALVES}> -> LEFT
    %narrow = arith.truncf %v : !in to !out
    ttng.tmem_store %narrow, %left, %true : !out -> LEFT
    %r = ttng.tmem_load %left : LEFT -> !out""".replace(
    "LEFT", f"{HALVES.replace('128x64', '128x32')}, 128x64>"
)


def tile(body, x, expect, given="i32", result=None):
    return TILE.format(body=body, x=x, expect=expect, given=given, result=result or given)


CASES = {
    "gather": tile(GATHER, COLUMNS, "y == x.gather(1, x.long())"),
    "scatter": tile(SCATTER, PERMUTATIONS, "y == 2 * arange(32).expand(128, 32)"),
    "atomic scatter": tile(
        ATOMIC, COLUMNS, "y == x + (x[:, :, None] * (x[:, :, None] == arange(32))).sum(1)"
    ),
    "load and reduce": tile(REDUCE, "randn(128, 32)", "y == x.abs().amin(1, True).expand(128, 32)", "f32"),
    "exact halves over inexact words": tile(REUSE, "randn(128, 32)", "y == x.to(f16)", "f32", "f16"),
    "packed fma": tile(
        "%r = ttng.packed_arith fma %v, %v, %v : (!in, !in, !in) -> !out",
        "randn(128, 32)",
        "y == (x.double() * x.double() + x.double()).float()",
        "f32",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_gives_what_torch_does(name, finding):
    assert finding(CASES[name]) is None


def test_a_gather_past_its_buffer_is_named(finding):
    found = finding(tile(GATHER, "full((128, 32), 32, dtype=i32)", "y == 0"))
    assert found.kind == "out of bounds"
    assert "the index 32 on axis 1 of `%m`, which has 32" in found.message


def test_what_a_scatter_misses_is_uninitialized(finding):
    assert finding(tile(SCATTER, COLUMNS, "y == 2 * arange(32).expand(128, 32)")).kind == "uninitialized"


def test_old_values_are_open_where_lanes_meet(finding):
    seen = ATOMIC.rpartition("\n")[0].replace("%old", "%r")
    assert finding(tile(seen, PERMUTATIONS, "y == x.gather(1, x.long())")) is None
    assert finding(tile(seen, "zeros(128, 32, dtype=i32)", "y == 0")).status == "cannot judge"


def test_what_it_lacks_is_named(finding):
    found = finding(tile("%warp = ttg.warp_id\n%r = tt.splat %warp : i32 -> !out", COLUMNS, "y == 0"))
    assert (found.status, found.message) == ("cannot judge", "the interpreter lacks `ttg.warp_id`")
