"""A batch hides no fault, and changes no report. There are 16 CTAs, in two waves."""

import random
import tracemalloc
from collections import Counter

import numpy as np
import pytest

from devices.emulator.batches.twice import twice
from devices.emulator.snippets import inputs, launch_of, line_of, run
from ttlit.base.errors import CannotJudge, Failure
from ttlit.devices.device import Conditions
from ttlit.devices.emulator import emulate

CTAS, THREADS = 16, 64
ZEROS = np.zeros(CTAS * THREADS)


def both(code, out=None, **conditions):
    return twice(launch_of(code, ctas=CTAS, out=out), **conditions)


def only(cta):
    return f"setp.eq.u32 %p1, %cta, {cta}; setp.eq.and.u32 %p2, %t, 0, %p1;\n"


FILLED = "st.shared.u32 [%my_smem], %t; bar.sync 0;"
LOOK_UP = "add.u32 %r2, %t, %cta; add.u32 %r2, %r2, 1; and.b32 %r2, %r2, 63; mad.lo.u32 %r2, %r2, 4, %smem;"
FAULTS = {
    "out of bounds": "selp.u64 %rd1, 1000000, 0, %p1; add.u64 %rd1, %rd1, %my_in; ld.global.u32 %r1, [%rd1];",
    "misaligned": "@%p1 ld.global.u32 %r1, [%in + 2];",
    "mismatch": "@%p2 st.global.u32 [%my_in], 0;",
    "uninitialized": "@!%p1 st.shared.u32 [%my_smem], 1; ld.shared.u32 %r1, [%my_smem];"
    "st.global.u32 [%my_out], %r1;",
    "uninitialized, in a register": "@!%p1 mov.u32 %r1, 1; st.global.u32 [%my_out], %r1;",
    "uninitialized, in global memory": "@!%p1 st.global.u32 [%my_out], 1; ld.global.u32 %r1, [%my_out];"
    "st.global.u32 [%my_out], %r1;",
    "uninitialized, under an atomic": "@!%p1 st.global.u32 [%my_out], 1; red.global.add.u32 [%my_out], 1;",
    "race, with no barrier": "st.shared.u32 [%my_smem], %t; @!%p1 bar.sync 0;"
    "ld.shared.u32 %r1, [%mirror_smem];",
    "race, by a shared address": "selp.u32 %r2, %mirror_smem, %my_smem, %p1; st.shared.u32 [%my_smem], %t;"
    "ld.shared.u32 %r1, [%r2];",
    "race, by its values": "selp.u32 %r1, %t, 0, %p1; st.shared.u32 [%smem], %r1;",
    "race, of two warps' values": "selp.u32 %r1, 1, 0, %p1; @%warp0 st.shared.u32 [%smem], 0;"
    "@%warp1 st.shared.u32 [%smem], %r1;",
    "race, in global memory": "mad.wide.u32 %rd1, %cta, 256, %out; @%first st.global.u32 [%rd1], 1;"
    "@!%p1 bar.sync 0; ld.global.u32 %r1, [%rd1]; @%warp1 st.global.u32 [%my_out], %r1;",
    "race, of a look-up": f"{FILLED} @%p2 st.shared.u32 [%smem + 208], 1; {LOOK_UP}ld.shared.u32 %r1, [%r2];",
    "race, of a tally": f"{FILLED} {LOOK_UP} red.shared.add.u32 [%r2], 1; @!%p1 bar.sync 0;"
    "ld.shared.u32 %r1, [%my_smem];",
    "out of bounds, in a look-up": f"{FILLED} {LOOK_UP} @%p2 add.u32 %r2, %r2, 1024;"
    "ld.shared.u32 %r1, [%r2];",
    "uninitialized, in a look-up": f"{FILLED} {LOOK_UP} @%p2 add.u32 %r2, %r2, 512;"
    "ld.shared.u32 %r1, [%r2]; st.global.u32 [%my_out], %r1;",
    "deadlock": "and.pred %p3, %p1, %warp0; @%p3 bar.sync 1; @!%p3 bar.sync 0;",
    "fault": "@%p2 trap;",
}


@pytest.mark.parametrize("cta", [0, 5, 15])
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_of_one_cta(name, cta):
    kind, message, _ = both(only(cta) + FAULTS[name]).failure
    assert kind == name.partition(",")[0]
    assert f"CTA ({cta}, 0, 0)" in message


@pytest.mark.parametrize("name", FAULTS)
def test_the_same_kernel_where_no_cta_has_it(name):
    assert both(only(CTAS) + FAULTS[name]).in_batches


ACCESSES = {
    "read": "ld.global.u32 %r{0}, [%out];",
    "write": "st.global.u32 [%out], {0};",
    "atomic": "red.global.add.u32 [%out], {0};",
}


@pytest.mark.parametrize(("first", "second"), [(2, 5), (5, 2), (2, 13), (13, 2)])
@pytest.mark.parametrize("later", ACCESSES)
@pytest.mark.parametrize("earlier", ACCESSES)
def test_two_ctas_meet(earlier, later, first, second):
    code = (
        f"{only(first)} @%p2 {ACCESSES[earlier].format(1)}\n{only(second)} @%p2 {ACCESSES[later].format(2)}"
    )
    found = both(code, ZEROS)
    if earlier == later != "write":
        assert found.in_batches
    else:
        kind, message, _ = found.failure
        assert kind == "race" and f"CTA ({first}, 0, 0)" in message and f"CTA ({second}, 0, 0)" in message


def test_writes_that_agree():
    assert both("st.global.u32 [%out], 7;", ZEROS).in_batches
    assert both(
        f"{only(3)} @%p2 st.global.u32 [%out], 6; bar.sync 0; st.global.u32 [%out], 7;", ZEROS
    ).failure


IN_PLACE = "mad.wide.u32 %rd1, %cta, 4, %out; ld.global.u32 %r1, [%rd1]; add.u32 %r1, %r1, 5;\n"


def test_spare_copies_race_only_if_they_are_used():
    assert both(IN_PLACE + "@%first st.global.u32 [%rd1], %r1;", ZEROS).in_batches
    used = "@%first st.global.u32 [%rd1], %r1; and.pred %p3, %p1, %warp1; @%p3 st.global.u32 [%my_out], %r1;"
    assert both(only(11) + IN_PLACE + used, ZEROS).failure[0] == "race"


def test_a_note_names_the_first_cta_that_has_it():
    code = """
    setp.lt.u32 %p1, %cta, 3; setp.eq.or.u32 %p1, %cta, 6, %p1; xor.b32 %r2, %my_smem, 4;
    st.shared.u32 [%my_smem], %t; @%p1 bar.warp.sync -1;
    ld.shared.u32 %r1, [%r2]; // #read
    """
    found = both(code)
    [(line, text)] = found.notes
    assert found.in_batches and line == line_of(code, "read") and "CTA (3, 0, 0)" in text


def test_a_sum_of_floats_keeps_the_order_of_the_ctas():
    code = """
    ld.global.u32 %r1, [%my_in]; cvt.rn.f32.u32 %r1, %r1; rcp.rn.f32 %r1, %r1; mul.f32 %r2, %r1, 3.0;
    @%first red.global.add.f32 [%out], %r1; @%first red.global.add.f32 [%out], %r2;
    """
    total = np.float32(0)
    for term in 1 / inputs(CTAS * THREADS)[::THREADS].astype(np.float32):
        total = total + term + term * np.float32(3)
    found = both(code, ZEROS)
    assert found.in_batches and np.frombuffer(found.memory[1], np.float32)[0] == total


def test_paths_that_differ_by_lane_and_by_cta():
    code = """
    ld.global.u32 %r1, [%my_in]; mov.u32 %r2, 0;
    AGAIN: and.b32 %r3, %r1, 1; setp.eq.u32 %p1, %r3, 0; @%p1 bra EVEN;
    mul.lo.u32 %r4, %r1, 3; add.u32 %r1, %r4, 1; bra NEXT;
    EVEN: shr.u32 %r1, %r1, 1;
    NEXT: add.u32 %r2, %r2, 1; setp.ne.u32 %p2, %r1, 1; @%p2 bra AGAIN;
    st.global.u32 [%my_out], %r2;
    """

    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    found = both(code)
    assert found.in_batches
    assert np.frombuffer(found.memory[1], np.uint32).tolist() == list(
        map(steps, inputs(CTAS * THREADS).tolist())
    )


def test_a_parameter_is_loaded_on_a_path_that_some_ctas_take():
    found = both(
        only(3) + "@!%p1 bra DONE; ld.param.u64 %rd1, [out]; mad.wide.u32 %rd1, %t, 4, %rd1;"
        "st.global.u32 [%rd1], %t; DONE:",
        out=ZEROS,
    )
    assert found.in_batches
    assert np.frombuffer(found.memory[1], np.uint32).tolist() == [*range(THREADS), *ZEROS[THREADS:]]


def test_ctas_that_wait_for_each_other():
    code = """
    @!%first bra END; AGAIN: ld.acquire.gpu.global.u32 %r1, [%out]; add.u32 %r2, %r1, %cta;
    setp.ne.u32 %p1, %r2, 15; @%p1 bra AGAIN; red.release.gpu.global.add.u32 [%out], 1; END:
    """
    assert np.frombuffer(both(code, ZEROS).memory[1], np.uint32)[0] == CTAS


def test_a_lock_that_one_member_wins():
    code = """
    @!%first bra END; AGAIN: atom.acquire.gpu.global.cas.b32 %r1, [%out], 0, 1;
    setp.ne.u32 %p1, %r1, 0; @%p1 bra AGAIN;
    ld.global.u32 %r2, [%out + 4]; add.u32 %r2, %r2, 1; st.global.u32 [%out + 4], %r2;
    atom.release.gpu.global.exch.b32 %r1, [%out], 0; END:
    """
    assert np.frombuffer(both(code, ZEROS).memory[1], np.uint32)[1] == CTAS


def test_memory_does_not_grow_with_the_grid():
    """The CTAs of each wave go two ways, and have 16 KiB of shared memory each."""
    filler = "add.u32 %r1, %cta, %t;" * 40
    code = f"{filler} st.shared.u32 [%my_smem], %r1; and.b32 %r2, %cta, 1;"
    code += "setp.eq.u32 %p1, %r2, 0; @%p1 bar.sync 0;"
    run(code, ctas=CTAS)  # which fills the caches
    peaks = []
    for ctas in (512, 8192):
        launch = launch_of(code, ctas=ctas, shared=16384, out=[0])
        tracemalloc.start()
        emulate(launch, Conditions())
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert 64 * 16384 < peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize("body", ["bar.sync 0;", "mov.u32 %r1, 0;"], ids=["split", "masked"])
def test_a_hang_in_one_cta(body):
    with pytest.raises(Failure, match=r"still running(.|\n)*CTA \(0, 0, 0\)"):
        run(only(0) + f"AGAIN: {body} @%p1 bra AGAIN;", ctas=CTAS, timeout=0.4)


def test_a_long_wave_is_refused_before_its_end():
    code = "mov.u32 %r1, 0; A: add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 2000000000; @%p1 bra A;"
    with pytest.raises(CannotJudge, match=r"would take about \d+ s"):
        run(code, ctas=CTAS, timeout=20)


def test_a_fault_in_a_grid_that_only_batches_can_run():
    slow = "add.u32 %r2, %r2, 1;" * 1000
    code = f"{only(29999)} mov.u32 %r2, 0; {slow} @%p2 trap;"
    with pytest.raises(Failure, match=r"CTA \(29999, 0, 0\)"):
        run(code, ctas=30000, threads=128, timeout=15)


# Each gives the word of `out` that a thread touches, from its CTA's own part outwards.
PLACES = [
    *["mad.lo.u32 %r3, %cta, 64, %t;"] * 4,
    *["mad.lo.u32 %r3, %cta, 64, %lane;", "mad.lo.u32 %r3, %cta, 64, %t; xor.b32 %r3, %r3, 32;"] * 2,
    "mul.lo.u32 %r3, %cta, 64;",
    "mad.lo.u32 %r3, %cta, 64, %t; xor.b32 %r3, %r3, 64;",
    "mad.lo.u32 %r3, %cta, 64, %t; xor.b32 %r3, %r3, 256;",
    "mov.u32 %r3, %t;",
]
STEPS = [
    *["ld.global.u32 %r1, [%rd1];", "st.global.u32 [%rd1], %r1;", "st.global.u32 [%rd1], 7;"] * 2,
    *["ld.global.u32 %r2, [%rd1];", "ld.global.u8 %r1, [%rd1 + 1];", "st.global.u16 [%rd1], %r1;"],
    *[
        "red.global.add.f32 [%rd1], %r1;",
        "red.global.max.u32 [%rd1], %r1;",
        "atom.global.add.u32 %r1, [%rd1], 3;",
    ],
    *["add.u32 %r1, %r1, %cta;", "ld.global.u32 %r1, [%my_in];", "st.shared.u32 [%my_smem], %r1;"],
]


def random_kernel(chance):
    lines = ["mov.u32 %r1, 7;"]
    for number in range(chance.randint(2, 5)):
        lines += [chance.choice(PLACES), "mad.wide.u32 %rd1, %r3, 4, %out;"]
        lines.append(f"setp.{chance.choice(['eq', 'lt', 'ne'])}.u32 %p1, %cta, {chance.randrange(8)};")
        lines.append(f"and.pred %p2, %p1, %{chance.choice(['first', 'warp0', 'warp1'])};")
        guard, step = chance.choice(["", "@%p1", "@%p2", "@%p2", "@%warp0", "@%first"]), chance.choice(STEPS)
        lines.append(
            f"{guard} bra L{number}; {step} L{number}:" if chance.random() < 0.2 else f"{guard} {step}"
        )
        lines.append(chance.choice(["", "", "bar.sync 0;", "@%p1 bar.sync 0;"]))
    return "\n".join(lines)


def test_random_kernels():
    outcomes = Counter()
    for seed in range(300):
        chance = random.Random(seed)
        out = chance.choice([None, np.full(8 * THREADS, 7), *[inputs(8 * THREADS)] * 3])
        found = twice(launch_of(random_kernel(chance), ctas=8, out=out), width=4)
        outcomes["in batches" if found.in_batches else found.failure and found.failure[0]] += 1
    assert min(outcomes[each] for each in ("in batches", "race", "uninitialized")) >= 15, outcomes
