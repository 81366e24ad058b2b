"""Memory is filled as one type and read as another. The reference is Triton's PTX, in the emulator."""

import pytest

from samples import run_text

PROBE = """\
// INPUT: x = randint(-100, 100, (128, {width}), dtype={word})
// OUTPUT: y = empty({rows}, {columns}, dtype={element})
// EXPECT: interpreted(y)
#any = #ttg.blocked<{{sizePerThread = [1, 1], threadsPerWarp = [32, 1], warpsPerCTA = [4, 1],
                     order = [0, 1]}}>
!filled = !ttg.memdesc<128x{width}x{word}, {plain}, {space}, mutable>
!probed = !ttg.memdesc<{rows}x{columns}x{element}, {encoding}, {space}, mutable>
!loaded = tensor<{rows}x{columns}x{element}, {registers}>
module attributes {{"ttg.num-warps" = 4 : i32, ttg.target = "cuda:100"}} {{
  tt.func public @probe(%x: !tt.ptr<{word}>, %y: !tt.ptr<{element}>) {{
    {pointers}
    %words = tt.load %x_all : tensor<128x{width}x!tt.ptr<{word}>, #any>
    %held = ttg.convert_layout %words : tensor<128x{width}x{word}, #any> -> tensor<128x{width}x{word}, {held}>
    %filled = {allocate} %held : (tensor<128x{width}x{word}, {held}>) -> !filled
    %probed = ttg.memdesc_reinterpret %filled : !filled -> !probed
    ttg.barrier all
    %loaded = {load} %probed : !probed -> !loaded
    %result = ttg.convert_layout %loaded : !loaded -> tensor<{rows}x{columns}x{element}, #any>
    tt.store %y_all, %result : tensor<{rows}x{columns}x!tt.ptr<{element}>, #any>
    tt.return
  }}
}}
"""


def pointers(name, rows, columns, element):
    offsets, all_ = (
        f"tensor<{rows}x{columns}xi32, #any>",
        f"tensor<{rows}x{columns}x!tt.ptr<{element}>, #any>",
    )
    lines = []
    for axis, (size, shape) in enumerate([(rows, f"{rows}x1"), (columns, f"1x{columns}")]):
        line, at = f"tensor<{size}xi32, #ttg.slice<{{dim = {1 - axis}, parent = #any}}>>", f"%{name}{axis}"
        lines += [
            f"{at} = tt.make_range {{start = 0 : i32, end = {size} : i32}} : {line}",
            f"{at}_2 = tt.expand_dims {at} {{axis = {1 - axis} : i32}} : {line} -> tensor<{shape}xi32, #any>",
            f"{at}_wide = tt.broadcast {at}_2 : tensor<{shape}xi32, #any> -> {offsets}",
        ]
    return "\n".join(
        [
            *lines,
            f"%{name}_width = arith.constant dense<{columns}> : {offsets}",
            f"%{name}_starts = arith.muli %{name}0_wide, %{name}_width : {offsets}",
            f"%{name}_at = arith.addi %{name}_starts, %{name}1_wide : {offsets}",
            f"%{name}_base = tt.splat %{name} : !tt.ptr<{element}> -> {all_}",
            f"%{name}_all = tt.addptr %{name}_base, %{name}_at : {all_}, {offsets}\n",
        ]
    )


def agrees(folder, shape, element, word, width, held="#any", **fields):
    text = PROBE.format(
        **{"rows": shape[0], "columns": shape[1], "element": element, "word": word, "width": width},
        held=held,
        pointers=pointers("x", 128, width, word) + pointers("y", *shape, element),
        **fields,
    )
    result = run_text(folder, text, "probe.ttgir")
    assert (result.status, result.elements) == ("passed", shape[0] * shape[1]), result.render()


def swizzled(vec, per_phase, max_phase, order):
    phases = f"perPhase = {per_phase}, maxPhase = {max_phase}"
    return f"#ttg.swizzled_shared<{{vec = {vec}, {phases}, order = {order}}}>"


def nvmma(width, bits, more="transposed = false"):
    return f"#ttg.nvmma_shared<{{swizzlingByteWidth = {width}, {more}, elementBitWidth = {bits}}}>"


LINEAR = "offset = [[0, 1], [1, 0], [0, 2], [2, 1], [0, 4], [4, 0], [8, 4], [16, 0]], block = []"


@pytest.mark.parametrize(
    ("shape", "element", "encoding"),
    [
        ((32, 32), "i16", swizzled(4, 2, 4, [0, 1])),
        ((32, 8), "i32", swizzled(4, 1, 8, [1, 0])),
        ((64, 32), "i16", swizzled(4, 2, 4, [1, 0]).replace("swizzled", "amd_rotating")),
        ((32, 128), "i16", nvmma(128, 16)),
        ((64, 32), "i16", nvmma(64, 16, "transposed = true")),
        ((512, 16), "i32", nvmma(32, 32)),
        ((512, 16), "i8", nvmma(0, 8)),
        ((32, 128), "i8", nvmma(128, 8, "transposed = false, fp4Padded = true")),
        ((32, 8), "i32", f"#ttg.shared_linear<{{{LINEAR}}}, alignment = 16>"),
    ],
)
def test_shared_memory(tmp_path, shape, element, encoding):
    kind = {"allocate": "ttg.local_alloc", "load": "ttg.local_load", "space": "#ttg.shared_memory"}
    plain = swizzled(1, 1, 1, [1, 0])
    agrees(tmp_path, shape, element, "i32", 64, encoding=encoding, plain=plain, registers="#any", **kind)


def blocks(m, n, stride=1):
    return f"#ttng.tensor_memory_encoding<blockM = {m}, blockN = {n}, colStride = {stride}>"


def linear(registers, last_lane, warps):
    lanes = [[1, 0], [2, 0], [4, 0], [8, 0], last_lane]
    return f"#ttg.linear<{{register = {registers}, lane = {lanes}, warp = {warps}, block = []}}>"


IN_TENSOR_MEMORY = {"allocate": "ttng.tmem_alloc", "load": "ttng.tmem_load", "space": "#ttng.tensor_memory"}
ACROSS = [[0, 1], [0, 2], [0, 4]]


@pytest.mark.parametrize(
    ("shape", "element", "encoding", "registers"),
    [
        ((128, 32), "i16", blocks(128, 32), "#any"),
        ((128, 16), "i16", blocks(128, 16, 2), "#any"),
        ((256, 16), "i32", blocks(128, 8), linear([*ACROSS, [128, 0], [0, 8]], [16, 0], [[32, 0], [64, 0]])),
        ((64, 32), "i32", blocks(64, 8), linear([*ACROSS, [0, 16]], [0, 8], [[16, 0], [32, 0]])),
        ((128, 16), "i32", blocks(64, 8), linear([*ACROSS, [0, 8]], [64, 0], [[16, 0], [32, 0]])),
    ],
)
def test_tensor_memory(tmp_path, shape, element, encoding, registers):
    agrees(
        tmp_path,
        shape,
        element,
        "i32",
        32,
        encoding=encoding,
        plain=blocks(128, 32),
        registers=registers,
        **IN_TENSOR_MEMORY,
    )


def test_scales(tmp_path):
    held = linear([[0, 1], [0, 2], [32, 0], [64, 0], [0, 4]], [16, 0], [[0, 0], [0, 0]])
    types = {
        "plain": "#ttng.tensor_memory_scales_encoding<>",
        "encoding": blocks(128, 8),
        "registers": "#any",
    }
    agrees(tmp_path, (128, 8), "i32", "i8", 8, held, **types, **IN_TENSOR_MEMORY)
