"""From a seed to a test file: a load or a product, a chain of random steps, and stores along the way."""

from __future__ import annotations

from pathlib import Path

from tools.evidence.random_kernels import dots, elementwise, layouts, memory, structure
from tools.evidence.random_kernels.builder import FLOATS, INTEGERS, Builder, Tensor

_STEPS = (
    *[elementwise.binary, structure.reduce] * 3,
    *[elementwise.any_cast, elementwise.math, structure.scan, structure.transpose] * 2,
    elementwise.select,
    elementwise.narrow_float,
    elementwise.libdevice,
    structure.gather,
    structure.branch,
)
_WITH_LAYOUTS = (*_STEPS, *[structure.change_layout, structure.through_shared] * 2)
_WITHOUT_LAYOUTS = (*_STEPS, structure.reshape, structure.reshape, structure.interleave, structure.histogram)


def _body(builder: Builder) -> None:
    builder.line("%program = tt.get_program_id x : i32")
    builder.line("%zero = arith.constant 0 : i32")
    if builder.chance(0.5 if builder.uses_hopper_features else 0.3):
        value = dots.product(builder)
        memory.store(builder, value)
    else:
        shape = structure.random_shape(builder, builder.warps * builder.pick(8, 32, 64, 128, 256))
        like = Tensor(shape, builder.pick(*INTEGERS, *FLOATS, "f32"), layouts.distributed(builder, shape))
        value = memory.load(builder, like)
    for _ in range(builder.random.randint(2, 5)):
        # A later step can hide an error, as a maximum does.
        if builder.chance(0.3):
            memory.store(builder, value)
        value = builder.pick(*_WITH_LAYOUTS if builder.has_layouts else _WITHOUT_LAYOUTS)(builder, value)
    if value.dtype not in ("i8", "i16") and builder.chance(0.2):
        memory.accumulate(builder, value)
    memory.store(builder, value)


def write_test(seed: int, folder: Path) -> Path:
    """The file has no EXPECT: it is for `ttlit run --save` and `--compare`."""
    builder = Builder(seed)
    _body(builder)
    directives = ["TARGETS: sm_90", f"GRID: {builder.programs}", *builder.directives]
    module = "module"
    if builder.has_layouts:
        module += (
            f' attributes {{"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = {builder.warps} : i32, '
            'ttg.target = "cuda:90", "ttg.threads-per-warp" = 32 : i32}'
        )
    else:
        options = f"num_warps={builder.warps}, num_stages={builder.pick(1, 2, 3)}"
        clustered = builder.uses_hopper_features and builder.chance(0.25)
        directives.insert(1, f"OPTIONS: {options}{', num_ctas=2' * clustered}")
    lines = [
        f"// Random kernel {seed}.\n//",
        *(f"// {directive}" for directive in directives),
        "",
        *(f"{name} = {attribute}" for attribute, name in builder.aliases.items()),
        f"{module} {{",
        f"tt.func public @random_{seed}({', '.join(builder.parameters)}) {{",
        *builder.lines,
        "  tt.return\n}\n}\n",
    ]
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"random_{seed}.{'ttgir' if builder.has_layouts else 'ttir'}"
    path.write_text("\n".join(lines))
    return path
