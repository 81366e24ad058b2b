"""Right kernels meet their torch references, and one mistake in each is named at its line."""

import pytest

WAITS, STORES = "wgmma/written_waits.ttgir", "tma/store_ring.ttgir"
FEEDING = "warp_specialize/ring_feeding_wgmma.ttgir"
DIRECT = (r"%ready = ttg.memdesc_index %slots\[%now\]", "%ready = ttg.memdesc_index %slots[%k]")

# A file, the mistake, the kind, what is on the line that is blamed, and what the report says.
MISTAKES = {
    "a parity that never changes": (
        "ring.ttgir",
        ("wait_barrier %full, %ph", "wait_barrier %full, %z"),
        *("deadlock", "wait_barrier"),
        [
            "test.ttgir:99: in partition1",
            "%k = 2: `ttng.wait_barrier` on `%fulls[0]`",
            "waits for `%emptys[0]`",
        ],
    ),
    "too few bytes expected": (
        "ring.ttgir",
        ("24576", "16384"),
        *("race", "tc_gen5_mma"),
        ["`%bs[0]`", "a wrong byte count", "16,384 bytes were expected and 24,576 sent"],
    ),
    "too many bytes expected": (
        "ring.ttgir",
        ("24576", "32768"),
        *("undefined|deadlock", "barrier"),
        ["`%fulls[0]`", "32,768 bytes were expected and 24,576 sent"],
    ),
    "an accumulator read with no wait": (
        "ring.ttgir",
        ("ttng.wait_barrier %done.*", ""),
        *("race", "tmem_load"),
        ["`ttng.tmem_load` reads `%acc`, but is not ordered after the `ttng.tc_gen5_mma`", "a missing wait"],
    ),
    "a refill with no wait": (
        "ring.ttgir",
        ("ttng.wait_barrier %empty.*", ""),
        *("race", "async_tma_copy"),
        ["`%as[0]`", "%k = 2", "a missing wait before the buffer is filled again"],
    ),
    "a stage freed before its MMA ends": (
        "ring.ttgir",
        (r", %empty\[%t\] \{is_async\}(.*), !bar", r" {is_async}\1\n ttng.arrive_barrier %empty, 1 : !bar"),
        *("race", "async_tma_copy"),
        ["`%as[0]`", "is not ordered after the `ttng.tc_gen5_mma`", "an arrival too soon: line 101"],
    ),
    "a consumer that does not wait": (
        FEEDING,
        ("ttng.wait_barrier %full, %phase.*", ""),
        *("race", "warp_group_dot"),
        ["`%a_ring[0]`", "a missing wait, for phase 0 of `%fulls[0]`", "sends 8,192 bytes in phase 0"],
    ),
    "a consumer with a stale parity": (
        FEEDING,
        ("%full, %phase", "%full, %zero"),
        *("deadlock|race", "wait_barrier|warp_group_dot"),
        ["a stale parity", "%n = 3: `ttng.wait_barrier` on `%fulls[0]`"],
    ),
    "a consumer that does not free its stage": (
        FEEDING,
        ("ttng.arrive_barrier %free.*", ""),
        *("deadlock", "wait_barrier"),
        ["%n = 3: waits for `%frees[0]`", "nothing has lately signalled `%frees[0]`", "a missing arrival"],
    ),
    "a consumer that frees its stage too soon": (
        FEEDING,
        (r"(.*warp_group_dot_wait.*\n)(.*arrive_barrier.*\n)", r"\2\1"),
        *("race", "async_tma_copy"),
        ["`%a_ring[0]`", "signals `%frees[0]` before the `ttng.warp_group_dot` is over"],
    ),
    "a barrier never initialized": (
        "ring.ttgir",
        ("ttng.init_barrier %done.*", ""),
        *("uninitialized", "wait_barrier %done"),
        ["`%done`"],
    ),
    "an accumulator never cleared": (
        "ring.ttgir",
        ("%qacc, %use,", "%qacc, %t,"),
        *("uninitialized", "tc_gen5_mma"),
        ["the output `y`"],
    ),
    "a result used a wait too soon": (
        WAITS,
        (r"\{pendings = 1", "{pendings = 2"),
        *("race", "arith.mulf"),
        ["`%ba_pending`"],
    ),
    "an operand refilled under a product": (
        WAITS,
        (
            r"    %ab = ",
            r"%old = ttg.local_load %b_buffer : !b_buffer -> tensor<64x64xf16, #mma>\n"
            r"ttg.local_store %old, %a_buffer : tensor<64x64xf16, #mma> -> !a_buffer\n\g<0>",
        ),
        *("race", "ttg.local_store"),
        ["`%a_buffer`", "`warp_group_dot_wait`"],
    ),
    "a source refilled under a TMA store": (
        STORES,
        (r"pendings = \$\{DEPTH - 1\}", "pendings = ${DEPTH}"),
        *("race", "ttg.local_store"),
        ["`%buffers[0]`", "%step = 3"],
    ),
    "a copy read a group too soon": (
        "prefetch.ttgir",
        ("num = 1", "num = 2"),
        *("race", "ttg.local_load"),
        ["`%slots[0]`", "%k = 0"],
    ),
    "a copy never committed": (
        "prefetch.ttgir",
        ("ttg.async_commit_group tokens %token", ""),
        *("race", "ttg.local_load"),
        ["`async_commit_group`"],
    ),
    "an index past its ring": (
        "prefetch.ttgir",
        DIRECT,
        "out of bounds",
        "%ready =",
        ["`[2]` of `%slots`", "an index outside its ring"],
    ),
    "a stage that runs past the end": (
        "prefetch.ttgir",
        ("maxStage 1 stage 0", "maxStage 1 stage 1"),
        *("out of bounds", "%copy ="),
        ["`x`", "%k = 4"],
    ),
    "a use after the end of a buffer": (
        "prefetch.ttgir",
        (r"    %ys =", r"%late = ttg.local_load %first : !slot -> !row\n\g<0>"),
        *("undefined", "%late ="),
        ["`%slots[0]`", "`local_dealloc`"],
    ),
    "a stage read after it is left": (
        "handover.ttgir",
        (r"(.*%part =.*\n)(.*get.exit.*\n)", r"\2\1"),
        *("race", "ttg.local_store"),
        ["`%slots[0]`", "in partition1", "%n = 2", "an arrival too soon"],
    ),
    "a stage never left": (
        "handover.ttgir",
        (".*get.exit.*", ""),
        *("deadlock", ".enter"),
        ["the `empty` of stage 0 of `%ring`", "the `full` of stage 0 of `%ring`"],
    ),
    "two partitions that store to one place": (
        "handover.ttgir",
        (
            "      nvws.warp_group.return",
            r"%own = tt.splat %y : !tt.ptr<i32> -> !pointers\n"
            r"%also = tt.addptr %own, %i : !pointers, !row\ntt.store %also, %zeros : !pointers\n\g<0>",
        ),
        *("race", "tt.store"),
        ["writes `y`", "in partition1"],
    ),
    "a response read with no wait": (
        "stealing.ttgir",
        ("ttng.wait_barrier.*", ""),
        *("race", "clc_load_result"),
        ["`%answer`", "`%answered`"],
    ),
    "a stolen tile in the wrong row": (
        "stealing.ttgir",
        ("%response, y", "%response, z"),
        *("mismatch", "EXPECT"),
        [],
    ),
}


@pytest.mark.parametrize("name", sorted({each[0] for each in MISTAKES.values()}))
def test_the_right_kernel_passes(name, edited, finding):
    assert finding(edited(name)) is None


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named(mistake, edited, finding):
    name, change, kinds, blamed, phrases = MISTAKES[mistake]
    found = finding(text := edited(name, *change))
    assert found.kind in kinds.split("|"), found.message
    assert any(each in text.split("\n")[found.line - 1] for each in blamed.split("|")), found
    assert [each for each in phrases if each not in found.message] == [], found.message


@pytest.mark.parametrize("mistake", ["a copy read a group too soon", "a result used a wait too soon"])
def test_a_race_can_be_allowed(mistake, edited, finding):
    name, change, *_ = MISTAKES[mistake]
    assert finding('// ALLOW: race "to see the values"\n' + edited(name, *change)) is None


def test_a_view_past_its_ring_is_harmless_until_it_is_used(edited, finding):
    unused = r"%unused = ttg.memdesc_index %slots[%after] : !slots -> !slot\n\g<0>"
    assert finding(edited("prefetch.ttgir", "      %now =", unused)) is None


def test_a_wait_that_could_pass_a_lap_early_orders_nothing(edited, finding):
    """It comes after the third commit here, and so sees the right sums. It could come after the first."""
    thrice = ("ttng.tc_gen5_commit %qd : !bar", r"\g<0>\n\g<0>")
    last_trip = "%three = arith.constant 3 : i32\n%is_last = arith.cmpi eq, %k, %three : i32\n"
    early = ("ttng.tc_gen5_mma", rf"{last_trip}ttng.tc_gen5_commit %qd, %is_last : !bar\n\g<0>")
    found = finding(edited("ring.ttgir", *thrice, *early))
    assert found.kind == "race"
    assert "on `%done`, with parity 0, can pass before phase 1 ends" in found.message


def test_buffers_that_a_pass_has_placed_share_memory(edited, finding):
    def placed(second, *changes):
        return edited(
            WAITS,
            *("module attributes {", "module attributes {ttg.shared = 40000 : i32, "),
            *("%a_buffer = ttg.local_alloc", r"\g<0> {allocation.offset = 0 : i32}"),
            *("%b_buffer = ttg.local_alloc", rf"\g<0> {{allocation.offset = {second} : i32}}"),
            *("%landed = ttg.local_alloc", r"\g<0> {allocation.offset = 32768 : i32}"),
            *changes,
        )

    assert finding(placed(8192)) is None
    assert finding(placed(7168)).kind == "race"
    over = r"%over = ttg.local_alloc %zeros {allocation.offset = 20480 : i32} : (!sums) -> !out_buffer\n\g<0>"
    assert "has written over it" in finding(placed(8192, "ttng.barrier_expect", over)).message
    assert finding(placed(36864)).kind == "out of bounds"


def test_two_partitions_may_store_the_same_values(edited, finding):
    def with_early_store(value):
        first = (
            r"%own = tt.splat %y : !tt.ptr<i32> -> !pointers\n%also = tt.addptr %own, %i : !pointers, !row\n"
        )
        store = rf"{first}tt.store %also, {value} : !pointers\n\g<0>"
        changes = (
            "      nvws.warp_group.return",
            store,
            "%to, %total",
            "%to, %i",
            r"2 \* x.sum\(0\)",
            "arange(128)",
        )
        return finding(edited("handover.ttgir", *changes))

    assert with_early_store("%i") is None
    assert with_early_store("%zeros").kind == "race"


def test_tokens_order_a_ring_as_an_aref_does(edited, finding):
    def through(counter, verb, view):
        return rf"""%stage = arith.remsi {counter}, %c2 : i32
            %lap = arith.divsi {counter}, %c2 : i32
            %parity = arith.trunci %lap : i32 to i1
            nvws.{verb} %ring, %stage, %parity : tensor<2x!nvws.token>, i32, i1
            {view} = ttg.memdesc_index %slots[%stage] : !slots -> !slot"""

    text = edited(
        "handover.ttgir",
        *(
            "nvws.aref.create.*",
            "nvws.create_token {loadType = 3 : i32, numBuffers = 2 : i32} : tensor<2x!nvws.token>",
        ),
        *("%taken, .*", through("%k", "consumer_wait", "%taken")),
        *("%given, .*", through("%n", "producer_acquire", "%given")),
        *("nvws.aref.get.exit.*", "nvws.consumer_release %ring, %stage : tensor<2x!nvws.token>, i32"),
        *("nvws.aref.put.exit.*", "nvws.producer_commit %ring, %stage : tensor<2x!nvws.token>, i32"),
    )
    assert finding(text) is None
    assert finding(text.replace("nvws.producer_acquire", "// ")).kind == "race"


def test_what_a_tma_store_writes_is_not_there_before_a_full_wait(edited, finding):
    again = r"\g<0>\n%back = tt.descriptor_load %out[%c0, %c0] : !desc -> !tile"
    text = edited(STORES, "ttg.local_dealloc.*", again)
    assert "not `read_only`" in finding(text).message
    assert finding(text.replace("pendings = 0 : i32, read_only", "pendings = 0 : i32")) is None
