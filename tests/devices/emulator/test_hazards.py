"""Faults that a GPU run lets pass, from IR through the real Triton, each beside its corrected twin."""

import re

import pytest

from devices.emulator.snippets import line_of, without_fix

_HEAD = """// RUN: ttlit run %s
// INPUT: x = arange(SIZE, dtype=f32)
// OUTPUT: y = empty(128, dtype=f32)
// EXPECT: y == x[:128]
#lanes = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!offsets = tensor<128xi32, #lanes>
!ptrs = tensor<128x!tt.ptr<f32>, #lanes>
!values = tensor<128xf32, #lanes>
!buffer = !ttg.memdesc<128xf32, #plain, #ttg.shared_memory, mutable>
!barrier = !ttg.memdesc<1xi64, #plain, #ttg.shared_memory, mutable>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @copy(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>) {
    %i = tt.make_range {start = 0 : i32, end = 128 : i32} : !offsets
    %xs = tt.splat %x : !tt.ptr<f32> -> !ptrs
    %from = tt.addptr %xs, %i : !ptrs, !offsets
    %ys = tt.splat %y : !tt.ptr<f32> -> !ptrs
    %to = tt.addptr %ys, %i : !ptrs, !offsets
"""


def copy_kernel(body, size=128):
    return f"{_HEAD.replace('SIZE', str(size))}{body}\n    tt.return\n  }}\n}}\n"


PARTITIONS = copy_kernel("""
    %c0 = arith.constant 0 : i32
    %buffer = ttg.local_alloc : () -> !buffer
    %full = ttg.local_alloc : () -> !barrier
    ttng.init_barrier %full, 1 : !barrier                      // #init
    ttg.warp_specialize(%x, %buffer, %full)
    default {
      ttng.wait_barrier %full, %c0 : !barrier                  // #fix #wait
      %read = ttg.local_load %buffer : !buffer -> !values      // #second
      tt.store %to, %read : !ptrs
      ttg.warp_yield
    }
    partition0(%in: !tt.ptr<f32>, %tile: !buffer, %ready: !barrier) num_warps(1) {
      ttg.warp_return
    }
    partition1(%in: !tt.ptr<f32>, %tile: !buffer, %ready: !barrier) num_warps(4) {
      %j = tt.make_range {start = 0 : i32, end = 128 : i32} : !offsets
      %ins = tt.splat %in : !tt.ptr<f32> -> !ptrs
      %each = tt.addptr %ins, %j : !ptrs, !offsets
      %loaded = tt.load %each : !ptrs
      ttg.local_store %loaded, %tile : !values -> !buffer      // #first
      ttng.arrive_barrier %ready, 1 : !barrier                 // #arrive
      ttg.warp_return
    } : (!tt.ptr<f32>, !buffer, !barrier) -> ()
""")

ASYNC_COPY = copy_kernel("""
    %buffer = ttg.local_alloc : () -> !buffer
    %copy = ttg.async_copy_global_to_local %from, %buffer : !ptrs -> !buffer   // #first
    %group = ttg.async_commit_group tokens %copy
    %done = ttg.async_wait %group {num = 0 : i32}                              // #fix
    %read = ttg.local_load %buffer : !buffer -> !values                        // #second
    tt.store %to, %read : !ptrs
""")

# What it reads past the end is thrown away, so the numbers are right.
PAST_THE_END = """
    %loaded = tt.load %from : !ptrs
    %step = arith.constant dense<4> : !offsets
    %next = tt.addptr %from, %step : !ptrs, !offsets
    %ahead = tt.load %next {isVolatile = true} : !ptrs   // #first
    tt.store %to, %loaded : !ptrs
"""

ACCUMULATOR = """// RUN: ttlit run %s
// OUTPUT: y = empty(64, 16, dtype=f32)
// EXPECT: y == 32
#mma = #ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 16, 16]}>
#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [16, 2], warpsPerCTA = [4, 1], order = [1, 0]}>
#flat = #ttg.blocked<{sizePerThread = [8], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#swizzled = #ttg.nvmma_shared<{swizzlingByteWidth = 32, transposed = false, elementBitWidth = 16}>
!a = !ttg.memdesc<64x16xf16, #swizzled, #ttg.shared_memory>
!b = !ttg.memdesc<16x16xf16, #swizzled, #ttg.shared_memory>
!sum = tensor<64x16xf32, #mma>
!ptrs = tensor<1024x!tt.ptr<f32>, #flat>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:90"} {
  tt.func public @product(%y: !tt.ptr<f32>) {
    %ones = arith.constant dense<1.0> : tensor<64x16xf16, #rows>
    %twos = arith.constant dense<2.0> : tensor<16x16xf16, #rows>
    %zeros = arith.constant dense<0.0> : !sum
    %a = ttg.local_alloc %ones : (tensor<64x16xf16, #rows>) -> !a
    %b = ttg.local_alloc %twos : (tensor<16x16xf16, #rows>) -> !b                  // #store
    ttng.fence_async_shared {bCluster = false}                                     // #fence
    %pending = ttng.warp_group_dot %a, %b, %zeros {isAsync = true} : !a * !b -> !sum   // #first
    %sum = ttng.warp_group_dot_wait %pending {pendings = 0 : i32} : !sum
    %by_rows = ttg.convert_layout %sum : !sum -> tensor<64x16xf32, #rows>          // #second
    %flat = tt.reshape %by_rows : tensor<64x16xf32, #rows> -> tensor<1024xf32, #flat>
    %i = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32, #flat>
    %ys = tt.splat %y : !tt.ptr<f32> -> !ptrs
    %to = tt.addptr %ys, %i : !ptrs, tensor<1024xi32, #flat>
    tt.store %to, %flat : !ptrs
    tt.return
  }
}
"""

TWINS = {
    "partitions": (PARTITIONS, without_fix(PARTITIONS), "race", ("first", "second")),
    "cp.async": (ASYNC_COPY, without_fix(ASYNC_COPY), "race", ("first", "second")),
    "past the end": (copy_kernel(PAST_THE_END, 132), copy_kernel(PAST_THE_END), "out of bounds", ("first",)),
    "accumulator": (
        ACCUMULATOR,
        ACCUMULATOR.replace("pendings = 0", "pendings = 1"),
        "race",
        ("first", "second"),
    ),
    "no arrival": (PARTITIONS, re.sub(r".*#arrive", "", PARTITIONS), "deadlock", ("wait", "init")),
}


@pytest.fixture
def run(ttlit, tmp_path):
    def run(text, *flags):
        (tmp_path / "k.ttgir").write_text(text)
        return ttlit("run", "k.ttgir", "--device", "emu", *flags, cwd=tmp_path)

    return run


@pytest.mark.parametrize("name", TWINS)
def test_the_fault_is_reported_with_its_lines_and_its_twin_passes(run, name):
    correct, faulty, kind, marks = TWINS[name]
    passed = run(correct)
    assert passed.returncode == 0, passed.stderr
    failed = run(faulty)
    assert failed.returncode == 1
    assert re.match(rf"k\.ttgir:\d+: {kind}: ", failed.stderr), failed.stderr
    for mark in marks:
        assert re.search(rf"k\.ttgir:{line_of(correct, mark)}\b", failed.stderr), failed.stderr


@pytest.mark.parametrize("flags", [(), ("--schedule", 1)])
def test_a_report_names_the_partitions(run, flags):
    report = run(without_fix(PARTITIONS), *flags).stderr
    assert re.search(r"write by warps? [-\d, ]+ \(partition 1\)", report), report
    assert re.search(r"read by warps? [-\d, ]+ \(default partition\)", report), report


@pytest.mark.parametrize("name", ["cp.async", "past the end", "accumulator"])
def test_the_numbers_alone_would_pass(run, name):
    _, faulty, kind, _ = TWINS[name]
    waived = run(f'// ALLOW: {kind} "the numbers are right"\n{faulty}')
    assert waived.returncode == 0, waived.stderr


def test_a_device_assertion_names_its_line_and_what_was_printed(run):
    text = copy_kernel("""
    %loaded = tt.load %from : !ptrs
    %id = tt.get_program_id x : i32
    tt.print " seen: " {hex = false, isSigned = array<i32: 1>} : %id : i32
    %limit = arith.constant dense<100.0> : !values
    %small = arith.cmpf olt, %loaded, %limit : !values
    tt.assert %small, "too big" : tensor<128xi1, #lanes>   // #assert
    tt.store %to, %loaded : !ptrs
    """)
    report = run(text).stderr
    assert report.startswith(f"k.ttgir:{line_of(text, 'assert')}: assertion: the assertion `too big` fails")
    assert "thread 100" in report
    assert "seen: 0" in report


FENCING_PASS = "triton-nvidia-gpu-proxy-fence-insertion"


def regression(ttlit, repository, name, *flags):
    return ttlit("run", repository / "ir_tests/regressions" / f"{name}.ttir", "--device", "emu", *flags)


@pytest.mark.releases
def test_a_breach_that_no_gpu_has_shown_is_a_note_unless_strict(ttlit, repository):
    flags = "cp_async_no_proxy_fence", "--target", "sm_90", "--triton", "3.6.0"
    noted, strict = regression(ttlit, repository, *flags), regression(ttlit, repository, *flags, "--strict")
    assert (noted.returncode, strict.returncode) == (0, 1)
    assert "ALLOW: cp.async fence" in noted.stdout + noted.stderr
    assert "ALLOW: cp.async fence" in strict.stderr


def test_a_refill_races_without_the_pass_that_fences_it(ttlit, repository):
    done = regression(ttlit, repository, "refill_no_proxy_fence", "--skip-pass", FENCING_PASS)
    assert done.returncode == 1
    assert "ALLOW: refill fence" in done.stderr
    assert "`%tile[0]` in shared memory" in done.stderr


@pytest.mark.releases
def test_sm_107_runs_where_triton_knows_it(ttlit, repository, tmp_path):
    text = (repository / "ir_tests/regressions/cp_async_no_proxy_fence.ttir").read_text()
    (tmp_path / "k.ttir").write_text(re.sub(r".*PTX-SM.*", "", text).replace("sm_100, sm_90", "sm_107"))
    new, old = (ttlit("run", "k.ttir", "--triton", each, cwd=tmp_path) for each in ("3.9.0", "3.8.0"))
    assert new.returncode == 0, new.stderr
    assert old.returncode == 125
    assert "Triton 3.8.0 does not know sm_107; pass --triton 3.9.0" in old.stderr
