"""AMD's operations meet references in torch, and mistakes with them are found."""

import pytest

COPIES, MOVER, RANGE = "amd/copies_to_lds.ttgir", "amd/tensor_mover.ttgir", "amd/buffer_range.ttgir"
ON_GFX1250 = ("gfx942, gfx950", "gfx1250", r"\[64\]", "[32]", "= 64 :", "= 32 :")
BY_POINTERS = (
    "amdg.buffer_load_to_local .*",
    "ttg.async_copy_global_to_local %from, %second : !pointers -> !buffer",
    "EXPECT: .*",
    "EXPECT: y == 0",
)
BY_COUNTER = ("%second_done = .*", "rocdl.s.waitcnt COUNT", " token %second_done", "")
ROWS = "#ttg.linear<{register = [[1], [2]], lane = [[0], [0], [0], [0], [0]], warp = [[0], [0]], block = []}>"
SCATTER = f"""%to = tt.make_range {{start = 40 : i32, end = 44 : i32}} : tensor<4xi32, {ROWS}>
    amdg.async_tdm_scatter %target[%to] from %block : tensor<4xi32, {ROWS}>, !buffer -> !descriptor"""

# A file, the changes, and the kind of the finding.
EDITS = {
    "copies as written": (COPIES, (), None),
    "a wait that leaves too much": (COPIES, ("num = 1", "num = 2"), "race"),
    "gfx1250 goes by the tokens": (COPIES, (*ON_GFX1250, *BY_POINTERS, "num = 1", "num = 2"), None),
    "gfx1250 with the wrong token": (
        COPIES,
        (*ON_GFX1250, *BY_POINTERS, "async_wait %second_group", "async_wait %first_group"),
        "race",
    ),
    "a counter of loads at zero": (COPIES, (*BY_COUNTER, "COUNT", "0"), None),
    "another counter": (COPIES, (*BY_COUNTER, "COUNT", "49279"), "race"),
    "a count of instructions": (COPIES, (*BY_COUNTER, "COUNT", "1"), "cannot judge"),
    "a vector that its mask cuts": (
        COPIES,
        ("640", "642", "into %second", "into %second {contiguity = 4 : i32}"),
        "undefined",
    ),
    "a whole vector": (COPIES, ("into %second", "into %second {contiguity = 4 : i32}"), None),
    "offsets that wrap around": (RANGE, ("dense<16>", f"dense<{2**30 + 16}>"), None),
    "offsets past 2 GiB": (RANGE, ("dense<16>", f"dense<{-(2**29) - 16}>"), "mismatch"),
    "offsets past the buffer": (RANGE, ("dense<16>", "dense<-100>"), "out of bounds"),
    "TDM as written": (MOVER, (), None),
    "TDM with no wait": (
        MOVER,
        ("amdg.wait_barrier.*", "%early = ttg.local_load %block : !buffer -> !seen"),
        "race",
    ),
    "a barrier that awaits threads": (MOVER, ("%full, 4", "%full, 128"), "deadlock"),
    "threads that arrive": (
        MOVER,
        (
            "%full, 4",
            "%full, 132",
            "amdg.wait_barrier",
            r"%was = amdg.arrive_barrier %full, 1 : !barrier -> i32\n\g<0>",
        ),
        None,
    ),
    "a scatter of a few rows": (
        MOVER,
        (
            *(r"amdg.async_tdm_copy_local_to_global .*", SCATTER),
            *(r"y\[:32, :32\] == .*", "y[40:44, :32] == pad(x[24:28, 24:], (0, 8))"),
        ),
        None,
    ),
    "TDM switched on": (MOVER, ("pred = %c0", "pred = %rows"), "mismatch"),
    "bounds that were not clamped": (MOVER, (" {clamp_bounds}", ""), "out of bounds"),
    "bounds that are set": (
        MOVER,
        (
            " {clamp_bounds}",
            " set_bounds = [%corner, %corner]",
            r"x\[24:, 24:\], \(0, 8, 0, 6",
            "x[24:48, 24:], (0, 8, 0, 8",
        ),
        None,
    ),
}
TILE = "#ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1], order = [1, 0]}>"


@pytest.mark.parametrize("name", EDITS)
def test_edits_of_the_suites_kernels(edited, finding, name):
    file, changes, kind = EDITS[name]
    found = finding(edited(file, *changes).replace("!seen", f"tensor<32x32xi32, {TILE}>"))
    assert (found and found.kind) == kind, found


def kernel(header, body, **buffers):
    """Each buffer is `(rows, columns, element)`. Inputs are loaded under their names, and `%y` is stored."""
    head, lines, parameters = "", [], []
    for name, (rows, columns, element) in buffers.items():
        count, flat = rows * columns, f"tensor<{rows * columns}x{element}>"
        head += f"!{name} = tensor<{rows}x{columns}x{element}>\n"
        parameters.append(f"%{name}_base: !tt.ptr<{element}>")
        lines.append(
            f"%{name}_at = tt.make_range {{start = 0 : i32, end = {count} : i32}} : tensor<{count}xi32>"
        )
        access = f"%{name}_base[%{name}_at] : !tt.ptr<{element}> -> {flat}"
        if name == "y":
            lines += [body, f"%flat = tt.reshape %y : !y -> {flat}", f"amdg.buffer_store %flat, {access}"]
        else:
            lines += [
                f"%{name}_0 = amdg.buffer_load {access}",
                f"%{name} = tt.reshape %{name}_0 : {flat} -> !{name}",
            ]
    directives = "".join(f"// {line.strip()}\n" for line in f"TARGETS: gfx950\n{header.strip()}".split("\n"))
    text = "\n".join(lines)
    return f"{directives}{head}tt.func public @k({', '.join(parameters)}) {{\n{text}\ntt.return\n}}\n"


SCALES = "INPUT: s = randint(120, 135, (8, 2), dtype=u8)\nLET: by = from_e8m0(s).repeat_interleave(32, 1)"


def test_fp8_is_scaled_by_the_exponent_of_a_bf16(finding):
    header = """INPUT: x = randn(8, 64).to(f8E4M3FN)
        INPUT: s = (2.0 ** randint(-7, 8, (8, 64))).to(bf16)
        OUTPUT: y = empty(8, 64, dtype=bf16)
        EXPECT: y == x.float() * s.float()"""
    body = "%y = amdg.scaled_upcast_fp8 %x scale %s : !x, !s -> !y"
    assert not finding(kernel(header, body, x=(8, 64, "f8E4M3FN"), s=(8, 64, "bf16"), y=(8, 64, "bf16")))


def test_fp4_is_unpacked_and_scaled(finding):
    header = f"""INPUT: x = randint(0, 256, (8, 32), dtype=u8)
        {SCALES}
        OUTPUT: y = empty(8, 64, dtype=bf16)
        EXPECT: y == unpack_fp4(x) * by"""
    body = "%y = amdg.scaled_upcast_fp4 %x scale %s {axis = 1 : i32} : !x, !s -> !y"
    assert not finding(kernel(header, body, x=(8, 32, "i8"), s=(8, 2, "i8"), y=(8, 64, "bf16")))


@pytest.mark.parametrize(
    ("kind", "columns", "element", "expected"),
    [("fp8", 64, "f8E4M3FN", "(x / by).to(f8E4M3FN)"), ("fp4", 32, "i8", "pack_fp4(x / by).view(i8)")],
)
def test_floats_are_scaled_and_narrowed(finding, kind, columns, element, expected):
    header = f"""INPUT: x = rand(8, 64) * 3 - 1.5
        {SCALES}
        OUTPUT: y = empty(8, {columns}, dtype={element})
        EXPECT: y == {expected}"""
    body = f"%y = amdg.scaled_downcast_{kind} %x scale %s {{axis = 1 : i32}} : !x, !s -> !y"
    assert not finding(kernel(header, body, x=(8, 64, "f32"), s=(8, 2, "i8"), y=(8, columns, element)))


def test_a_threads_place_may_only_part_the_warps(finding):
    header = """INPUT: x = arange(64, dtype=i32).reshape(8, 8)
        OUTPUT: y = empty(8, 8, dtype=i32)
        EXPECT: y == x + x"""
    place = """%thread = rocdl.workitem.id.x : i32
        %half = arith.constant 256 : i32
        %is_late = arith.cmpi sge, %thread, %half : i32\n"""
    add, shapes = "%y = arith.addi %x, %x : !x", {"x": (8, 8, "i32"), "y": (8, 8, "i32")}
    assert not finding(kernel(header, f"{place}amdg.cond_barrier %is_late\n{add}", **shapes))
    found = finding(kernel(header, f"{place}scf.if %is_late {{ rocdl.s.setprio 1 }}\n{add}", **shapes))
    assert found.message == "the interpreter lacks `rocdl.workitem.id.x`"
