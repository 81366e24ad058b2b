"""From a seed to a test: a theme's start, a chain of random steps, and stores along the way."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

from ttlit.base.errors import BadTest, NotApplicable
from ttlit.base.targets import Target
from ttlit.compiler.client import Compiler
from ttlit.fuzz.generation import (
    buffers,
    calls,
    configuration,
    control,
    dots,
    dtypes,
    elementwise,
    indices,
    layouts,
    memory,
    partitions,
    rearranging,
    reductions,
    spellings,
)
from ttlit.fuzz.generation.builder import Builder, Step
from ttlit.fuzz.generation.forms import Form, Term
from ttlit.fuzz.specimen import Specimen, notable_operations, printed
from ttlit.ir.model import Block, Module, Operation

_STEPS: dict[str, Step] = {
    "binary": elementwise.binary,
    "cast": elementwise.cast,
    "select": elementwise.select,
    "unary": elementwise.unary,
    "function": elementwise.function,
    "reduce": reductions.reduce,
    "reduce_in_loop": reductions.reduce_in_loop,
    "scan": reductions.scan,
    "mix_in_vector": reductions.mix_in_vector,
    "summed_product": reductions.summed_product,
    "gather": rearranging.gather,
    "histogram": rearranging.histogram,
    "transpose": rearranging.transpose,
    "reshape": rearranging.reshape,
    "join_or_split": rearranging.join_or_split,
    "convert_layout": rearranging.convert_layout,
    "dot": dots.dot,
    "loop": control.loop,
    "while_loop": control.while_loop,
    "branch": control.branch,
    "call": calls.call,
    "exchange": memory.exchange,
    "through_shared": buffers.through_shared,
    "copy_to_shared": buffers.copy_to_shared,
    "through_tensor_memory": buffers.through_tensor_memory,
}


def _any_tensor(b: Builder) -> Term:
    shape = layouts.any_shape(b)
    return memory.load(b, Form(shape, dtypes.any_dtype(b), layouts.distributed(b, shape)))


def _side_by_side(b: Builder, make: Callable[[], Term]) -> Term:
    for _ in range(b.dice.pick(configuration.SIDE_BY_SIDE) - 1):
        value = make()
        with b.without("masks", "atomics", "odd_strides", "descriptors", "pointer_shuffles"):
            memory.store(b, value)
    return make()


def _indices(b: Builder) -> Term:
    """What AxisInfo claims matters only where a thread has several neighbours, and computes with them."""
    size, columns = b.threads * b.dice.pick((4, 4, 8)), b.dice.pick((16, 32, 64))
    shape = (size,) if b.dice.chance(0.6) else (size // columns, columns)

    def make() -> Term:
        form = Form(shape, dtypes.any_dtype(b))
        with b.without("descriptors"):
            value = memory.load(b, form) if b.dice.chance(0.75) else indices.expression(b, form).value
        return b.dice.pick((elementwise.unary,) * 3 + (elementwise.select,))(b, value)

    return _side_by_side(b, make)


def _layouts(b: Builder) -> Term:
    """Operations whose lowering has much to work out from a layout."""
    value = _any_tensor(b)

    def make() -> Term:
        with b.without("several_results") if b.dice.chance(0.5) else nullcontext():
            return b.take(b.dice.pick(configuration.STEPS_ON_LAYOUTS), value) or value

    return _side_by_side(b, make)


def _loop_nest(b: Builder) -> Term:
    value = _any_tensor(b)
    return control.loop(b, value) or value


_STARTS: dict[str, Callable[[Builder], Term]] = {
    "tensors": _any_tensor,
    "indices": _indices,
    "loop_nest": _loop_nest,
    "matmul": dots.matmul,
    "layouts": _layouts,
    "amd_layouts": _layouts,
    "written_dot": buffers.written_dot,
    "ring": partitions.ring,
    "tensor_memory": buffers.tensor_memory_tile,
}


def _fill_body(b: Builder) -> None:
    value = _STARTS[b.theme_name](b)
    for _ in range(b.dice.between(*b.theme.steps)):
        before, value = value, b.grow(value)
        if value is not before and b.dice.chance(configuration.STORED_ON_THE_WAY):
            memory.store(b, before)
    with b.without("masks", "atomics") if b.dice.chance(0.5) else nullcontext():
        memory.store(b, value)
    # Assumptions come first, but only now are the arguments known.
    entry = b.frames[0]
    rest, entry.operations, entry.constants = entry.operations, [], {}
    control.assume(b)
    entry.operations += rest
    b.do("tt.return")


def _module(b: Builder) -> Module:
    parameters = [argument.value for argument in b.arguments]
    hints = ", ".join(f"{{{', '.join(argument.hints)}}}" for argument in b.arguments)
    kernel = calls.function("kernel", "public", b.frames[0].region(parameters))
    kernel = replace(kernel, properties={**kernel.properties, "arg_attrs": f"[{hints}]"})
    attributes = {
        "ttg.num-ctas": "1 : i32",
        "ttg.num-warps": f"{b.warps} : i32",
        "ttg.target": f'"{b.target.module_attribute}"',
        "ttg.threads-per-warp": f"{b.target.warp_size} : i32",
    }
    body = (Block("^bb0", (), (kernel, *b.functions)),)
    return Module(
        Operation("builtin.module", attributes=attributes if b.has_layouts else {}, regions=(body,))
    )


def _directives(b: Builder) -> list[str]:
    lines = ["RUN: ttlit run %s", f"TARGETS: {b.target}"]
    if not b.has_layouts:
        options = [f"num_warps={b.warps}", f"num_stages={b.dice.pick(configuration.STAGES)}"]
        options += [f"num_ctas={b.dice.pick(configuration.CTAS)}"] if b.uses("several_ctas") else []
        b.traits.update(options)
        lines.append(f"OPTIONS: {', '.join(options)}")
        needs_them = "unrolling" in b.traits or ("descriptors" in b.traits and not b.target.has_descriptors)
        if needs_them or b.uses("frontend_passes"):
            b.traits.add("frontend_passes")
            lines.append("FRONTEND-PASSES: on")
    lines.append(f"GRID: {b.programs}")
    lines += [f"{each.role}: {each.value.name} = {each.contents}" for each in b.arguments]
    return lines + [
        f"EXPECT: interpreted({each.value.name})" for each in b.arguments if each.role == "OUTPUT"
    ]


def sketch(seed: int, target: Target, release: tuple[int, ...]) -> Specimen:
    """The test with its IR still in the generic form, which takes no compiler to make."""
    b = Builder(seed, target, release, _STEPS)
    _fill_body(b)
    module, lines = _module(b), [f"Generated from seed {seed}.", "", *_directives(b)]
    header = "".join(f"// {line}".rstrip() + "\n" for line in lines)
    traits = frozenset({*b.traits, *notable_operations(module), b.theme.stage})
    return Specimen(f"{header}\n{module.text()}", b.theme.stage, traits)


def generate(seed: int, target: Target, compiler: Compiler) -> Specimen:
    """Raises BadTest if this Triton does not verify the kernel, which is the generator's fault."""
    triton = compiler.triton
    if triton.version_numbers < spellings.OLDEST_RELEASE:
        raise NotApplicable(f"kernels are generated for Triton 3.6 and later, and this is {triton.version}")
    triton.require_target(target)
    draft = sketch(seed, target, triton.version_numbers)
    header, _, generic = draft.text.partition("\n\n")
    if (ir := printed(generic, compiler)) is None:
        reason = (compiler.parse_error(generic) or "").strip()
        raise BadTest(
            f"Triton {triton.version} does not verify the kernel of seed {seed} for {target}: {reason}"
        )
    return Specimen(f"{header}\n\n{ir}", draft.stage, draft.traits)
