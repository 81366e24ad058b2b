"""Steps that move values between threads: reductions, scans, shape and layout changes, and control flow."""

from __future__ import annotations

from tools.evidence.random_kernels import elementwise, layouts
from tools.evidence.random_kernels.builder import FLOATS, Builder, Shape, Tensor
from tools.evidence.random_kernels.memory import load


def random_shape(builder: Builder, size: int) -> Shape:
    shape = [1] * builder.pick(1, 2, 2, 2, 3)
    for _ in range(size.bit_length() - 1):
        shape[builder.random.randrange(len(shape))] *= 2
    return tuple(shape)


def _combine(builder: Builder, operation: str, value: Tensor, attributes: str, result: Tensor) -> Tensor:
    choices = (
        ("addf", "addf", "maxnumf", "minimumf")
        if value.dtype in FLOATS
        else ("addi", "xori", "maxsi", "minui")
    )
    result = builder.define(result, f'"tt.{operation}"({value}) <{{{attributes}}}> ({{')
    builder.line(f"^bb0(%left: {value.dtype}, %right: {value.dtype}):")
    with builder.indented():
        both = builder.scalar(f"arith.{builder.pick(*choices)} %left, %right : {value.dtype}")
        builder.line(f"tt.{operation}.return {both} : {value.dtype}")
    builder.line(f"}}) : ({value.type}) -> {result.type}")
    return result


def _position_of_largest(builder: Builder, value: Tensor, axis: int, result: Tensor) -> Tensor:
    """A reduction of two operands, which gives the tag of the largest value, or the lowest such tag."""
    tags, name, dtype = load(builder, value.but(dtype="i32")), builder.fresh_name(), value.dtype
    builder.line(f'{name}:2 = "tt.reduce"({value}, {tags}) <{{axis = {axis} : i32}}> ({{')
    builder.line(f"^bb0(%left: {dtype}, %left_tag: i32, %right: {dtype}, %right_tag: i32):")
    with builder.indented():
        greater, equal = ("cmpf ogt", "cmpf oeq") if dtype in FLOATS else ("cmpi sgt", "cmpi eq")
        wins, ties = (builder.scalar(f"arith.{test}, %left, %right : {dtype}") for test in (greater, equal))
        lower = builder.scalar("arith.cmpi slt, %left_tag, %right_tag : i32")
        keep = builder.scalar(f"arith.ori {wins}, {builder.scalar(f'arith.andi {ties}, {lower} : i1')} : i1")
        best = builder.scalar(f"arith.select {keep}, %left, %right : {dtype}")
        tag = builder.scalar(f"arith.select {keep}, %left_tag, %right_tag : i32")
        builder.line(f"tt.reduce.return {best}, {tag} : {dtype}, i32")
    positions = result.but(dtype="i32", name=f"{name}#1")
    builder.line(f"}}) : ({value.type}, {tags.type}) -> ({result.type}, {positions.type})")
    return elementwise.cast(builder, positions, dtype)


def reduce(builder: Builder, value: Tensor) -> Tensor:
    """Reduce an axis, and either go on with the result or subtract it from each element."""
    if len(value.shape) == 1:
        value = builder.move(value, layouts.sliced(builder, parent := layouts.blocked(builder, 2), 0))
        value = builder.convert(
            "tt.expand_dims", value, " {axis = 0 : i32}", shape=(1, value.size), layout=parent
        )
    axis = builder.pick(*[axis for axis, size in enumerate(value.shape) if size > 1] or [0])
    before, after = value.shape[:axis], value.shape[axis + 1 :]
    result = value.but(shape=before + after, layout=layouts.sliced(builder, value.layout, axis))
    if builder.chance(0.2):
        result = _position_of_largest(builder, value, axis, result)
    else:
        result = _combine(builder, "reduce", value, f"axis = {axis} : i32", result)
    if result.size >= 16 and builder.chance(0.4):
        return result
    attributes = f" {{axis = {axis} : i32}}"
    kept = builder.convert(
        "tt.expand_dims", result, attributes, shape=(*before, 1, *after), layout=value.layout
    )
    spread = builder.convert("tt.broadcast", kept, shape=value.shape)
    return builder.apply("arith.subf" if value.dtype in FLOATS else "arith.subi", value, spread)


def scan(builder: Builder, value: Tensor) -> Tensor:
    value = builder.move(value, layouts.blocked(builder, len(value.shape)))
    axis, reverse = builder.random.randrange(len(value.shape)), builder.pick("false", "false", "true")
    return _combine(builder, "scan", value, f"axis = {axis} : i32, reverse = {reverse}", value)


def transpose(builder: Builder, value: Tensor) -> Tensor:
    rank = len(value.shape)
    order = [1, 0] if rank == 2 else builder.random.sample(range(rank), rank)
    before, after = layouts.blocked_pair(builder, order)
    attributes = f" {{order = array<i32: {', '.join(map(str, order))}>}}"
    shape = tuple(value.shape[axis] for axis in order)
    return builder.convert("tt.trans", builder.move(value, before), attributes, shape=shape, layout=after)


def reshape(builder: Builder, value: Tensor) -> Tensor:
    return builder.convert("tt.reshape", value, shape=random_shape(builder, value.size))


def interleave(builder: Builder, value: Tensor) -> Tensor:
    """Join with another tensor, and split into halves that mix both."""
    pair = value.but(shape=(*value.shape, 2))
    pair = builder.define(pair, f"tt.join {value}, {load(builder, value)} : {value.type} -> {pair.type}")
    pair = builder.convert("tt.reshape", pair, shape=(2, value.size))
    pair = builder.convert("tt.trans", pair, " {order = array<i32: 1, 0>}", shape=(value.size, 2))
    first, second = (Tensor((value.size,), value.dtype, name=builder.fresh_name()) for _ in range(2))
    builder.line(f"{first}, {second} = tt.split {pair} : {pair.type} -> {first.type}")
    return builder.apply("arith.subf" if value.dtype in FLOATS else "arith.subi", first, second)


def gather(builder: Builder, value: Tensor) -> Tensor:
    value = builder.move(value, layouts.blocked(builder, len(value.shape)))
    axis, indices = builder.random.randrange(len(value.shape)), load(builder, value.but(dtype="i32"))
    indices = builder.apply("arith.andi", indices, builder.constant(indices, value.shape[axis] - 1))
    types = f"({value.type}, {indices.type}) -> {value.type}"
    return builder.define(value, f"tt.gather {value}[{indices}] {{axis = {axis} : i32}} : {types}")


def histogram(builder: Builder, value: Tensor) -> Tensor:
    bins = builder.pick(32, 64, 256)
    flat = builder.convert("tt.reshape", elementwise.cast(builder, value, "i32"), shape=(value.size,))
    flat = builder.apply("arith.andi", flat, builder.constant(flat, bins - 1))
    return builder.convert("tt.histogram", flat, shape=(bins,))


def change_layout(builder: Builder, value: Tensor) -> Tensor:
    return builder.move(value, layouts.distributed(builder, value.shape))


def to_shared(builder: Builder, value: Tensor, layout: str) -> tuple[str, str]:
    """The name and type of a copy in shared memory."""
    contents = "x".join((*map(str, value.shape), value.dtype))
    descriptor = f"!ttg.memdesc<{contents}, {layout}, #ttg.shared_memory>"
    return builder.scalar(f"ttg.local_alloc {value} : ({value.type}) -> {descriptor}"), descriptor


def through_shared(builder: Builder, value: Tensor, layout: str = "") -> Tensor:
    name, descriptor = to_shared(builder, value, layouts.swizzled(builder, len(value.shape)))
    result = value.but(layout=layout or layouts.distributed(builder, value.shape))
    return builder.define(result, f"ttg.local_load {name} : {descriptor} -> {result.type}")


def branch(builder: Builder, value: Tensor) -> Tensor:
    first = builder.scalar("arith.cmpi eq, %program, %zero : i32")
    result = builder.define(value, f"scf.if {first} -> ({value.type}) {{")
    for step, closing in ((elementwise.select, "} else {"), (elementwise.binary, "}")):
        with builder.indented():
            changed = elementwise.cast(builder, step(builder, value), value.dtype)
            builder.line(f"scf.yield {changed} : {value.type}")
        builder.line(closing)
    return result
