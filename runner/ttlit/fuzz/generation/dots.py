"""Matrix products in TTIR: alone, chained and scaled, and accumulated in loops and nests of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from ttlit.base.targets import HIP
from ttlit.fuzz.generation import configuration, control, dtypes, elementwise, indices, loops, memory
from ttlit.fuzz.generation.builder import Builder, Property
from ttlit.fuzz.generation.forms import Form, Term, array, plain
from ttlit.fuzz.generation.rearranging import permuted

TF32, TF32_X3, IEEE = 0, 1, 2
_FORMATS = {"e4m3": (0, "f8E4M3FN"), "e5m2": (1, "f8E5M2"), "e2m1": (4, "i8"), "bf16": (5, "bf16")}
_SCALED_TOGETHER = 32
# These would only make a product's operands slow to compile, and keep the pipeliner from them.
_NOT_FOR_OPERANDS = ("index_arithmetic", "pointer_shuffles")


@dataclass(frozen=True)
class Product:
    total: Form
    depth: int
    dtype: str
    formats: tuple[str, ...] = ()  # of a scaled one's operands


def small_load(b: Builder, form: Form) -> Term:
    with b.without(*_NOT_FOR_OPERANDS if b.dice.chance(0.85) else ()):
        return memory.load(b, form, partial(dtypes.whole_numbers, form.dtype))


def _operand(b: Builder, form: Form) -> Term:
    if form.rank == 2 and b.dice.chance(0.25):
        return permuted(b, small_load(b, form.but(shape=form.shape[::-1])), [1, 0])
    if form.is_fp8 or not b.uses("computed_operands"):
        return small_load(b, form)
    kind = b.dice.pick(("converted", "converted", "sum", "joined"))
    if kind == "converted":
        source = dtypes.resolved(b, b.dice.pick(("i8", "i8", "fp8", "f32", "f16")))
        return dtypes.cast(b, small_load(b, form.but(dtype=source)), form.dtype)
    if kind == "sum":
        other = small_load(b, form) if b.dice.chance(0.5) else b.constant(form, 1)
        return elementwise.mixed(b, small_load(b, form), other)
    half = form.with_side(form.rank - 1, form.shape[-1] // 2)
    first = small_load(b, half)
    second = small_load(b, half) if b.dice.chance(0.5) else elementwise.mixed(b, first, first)
    return b.emit("tt.reshape", [b.emit("tt.join", [first, second], half.but(shape=(*half.shape, 2)))], form)


def _multiply(b: Builder, left: Term, right: Term, total: Term) -> Term:
    precision = TF32
    if left.form.dtype == "f32":
        precision = b.dice.pick((TF32, TF32, TF32, IEEE if b.target.backend == HIP else TF32_X3))
    imprecise = b.dice.pick((0, 32, 1 << 30)) if left.form.is_fp8 and b.target.capability == 90 else 0
    adds_later = b.dice.chance(0.12)
    operands = [left, right, b.constant(total.form, 0) if adds_later else total]
    result = b.emit("tt.dot", operands, total.form, inputPrecision=precision, maxNumImpreciseAcc=imprecise)
    b.traits.add("dots")
    return b.apply("addf" if total.form.is_float else "addi", result, total) if adds_later else result


def _scaled(b: Builder, product: Product, total: Term) -> Term:
    operands, scales, present = [], [], []
    for index, (name, side) in enumerate(zip(product.formats, total.form.shape, strict=True)):
        depth, dtype = product.depth // (2 if name == "e2m1" else 1), _FORMATS[name][1]
        form = Form((depth, side) if index else (side, depth), dtype)
        with b.without("masks", *_NOT_FOR_OPERANDS):
            least, most = (-128, 127) if name == "e2m1" else (-3, 4)
            operands.append(
                memory.load(b, form, partial(dtypes.whole_numbers, dtype, least=least, most=most))
            )
            present.append(name != "bf16")
            if present[-1]:
                form = Form((side, product.depth // _SCALED_TOGETHER), "i8")
                scales.append(memory.load(b, form, partial(dtypes.whole_numbers, "i8", least=125, most=127)))
    return b.emit(
        "tt.dot_scaled",
        [*operands, total, *scales],
        total.form,
        a_elem_type=_FORMATS[product.formats[0]][0],
        b_elem_type=_FORMATS[product.formats[1]][0],
        fastMath=b.dice.chance(0.3),
        operandSegmentSizes=array(1, 1, 1, *map(int, present)),
    )


def _any_product(b: Builder) -> Product:
    rows, columns = b.dice.pick(configuration.DOT_ROWS), b.dice.pick(configuration.DOT_COLUMNS)
    if b.uses("scaled_dots"):
        usable = [name for name in configuration.SCALED_FORMATS if name != "e4m3" or dtypes.has_e4m3(b)]
        first = b.dice.pick(usable)
        second = b.dice.pick([name for name in usable if name != "bf16" or first != name])
        rows = 128 if b.target.tensor_memory_columns and b.dice.chance(0.8) else min(rows, 32)
        return Product(Form((rows, min(columns, 32)), "f32"), b.dice.pick((64, 64, 128)), "", (first, second))
    dtype = dtypes.resolved(b, b.dice.pick(configuration.DOT_DTYPES))
    depth = max(b.dice.pick(configuration.DOT_DEPTHS), 256 // plain(dtype).bits)
    total = Form((rows, min(columns, 32) if rows > 64 else columns), "i32" if dtype == "i8" else "f32")
    if b.uses("batched_dots"):
        total = total.but(shape=(2, min(rows, 32), 16))
    if dtype == "f16" and b.dice.chance(0.1):
        total = total.but(dtype="f16")
    return Product(total, min(depth, 32) if dtype == "f32" else depth, dtype)


def _factors(b: Builder, product: Product) -> tuple[Form, Form]:
    whole = product.total.but(dtype=product.dtype)
    return whole.with_side(whole.rank - 1, product.depth), whole.with_side(whole.rank - 2, product.depth)


def _accumulate(b: Builder, product: Product, total: Term, left: Term | None = None) -> Term:
    if product.formats:
        return _scaled(b, product, total)
    left_form, right_form = _factors(b, product)
    left = left or _operand(b, left_form)
    if product.total.rank == 2 and not left_form.is_fp8 and b.uses("chained_dots"):
        scores = b.constant(left_form.but(dtype="i32" if product.dtype == "i8" else "f32"), 0)
        scores = _multiply(b, left, _operand(b, left_form.with_side(0, product.depth)), scores)
        left = dtypes.cast(b, b.grow_in_shape(scores, b.dice.chance(0.3)), product.dtype)
    return _multiply(b, left, _operand(b, right_form), total)


def _touched(b: Builder, total: Term) -> Term:
    kind = b.dice.pick(("rescaled", "reset", "branch", "step"))
    if kind == "rescaled":
        form = total.form.without(total.form.rank - 1)
        signs = memory.load(b, form, partial(dtypes.whole_numbers, form.dtype, least=-1, most=2))
        return b.apply("mulf" if form.is_float else "muli", total, b.spread(signs, form.rank, total.form))
    if kind == "reset":
        condition = indices.condition(b)
        # The front end spreads the condition of a `tl.where`, and passes have made it a scalar again.
        condition = b.splat(condition, total.form) if b.dice.chance(0.5) else condition
        return b.select(condition, *b.dice.shuffled((total, b.constant(total.form, 0))))
    if kind == "branch":
        return control.either(
            b, total, lambda: total, lambda: elementwise.mixed(b, total, b.constant(total.form, 1))
        )
    with b.without("loops", "while_loops", "dots"):
        return dtypes.cast(b, b.grow(total), total.form.dtype)


def _along_depth(b: Builder, product: Product, attributes: dict[str, Property]) -> Term:
    """The sum of a product in each iteration."""
    first = small_load(b, product.total) if b.dice.chance(0.15) else b.constant(product.total, 0)
    count = 2 if not product.formats and b.uses("several_dots") else 1
    shares_total = b.dice.chance(0.4)
    invariant = _operand(b, _factors(b, product)[0]) if not product.formats and b.dice.chance(0.15) else None

    def body(totals: list[Term]) -> list[Term]:
        totals, previous = list(totals), totals[0]
        left = invariant or (
            _operand(b, _factors(b, product)[0]) if count > 1 and b.dice.chance(0.5) else None
        )
        touches, is_before = b.uses("touched_accumulators"), b.dice.chance(0.6)
        totals[0] = _touched(b, totals[0]) if touches and is_before else totals[0]
        for number in range(count):
            slot = number % len(totals)
            if b.dice.chance(0.3) and b.uses("branches"):
                add = partial(_accumulate, b, product, totals[slot], left)
                totals[slot] = control.either(b, totals[slot], add, partial(totals.__getitem__, slot))
            else:
                totals[slot] = _accumulate(b, product, totals[slot], left)
        if b.dice.chance(0.7) and b.uses("stores_in_loops"):
            control.store_now_and_then(b, b.dice.pick((totals[0], totals[0], totals[0], previous)))
        totals[0] = _touched(b, totals[0]) if touches and not is_before else totals[0]
        return (
            totals[::-1] if len(totals) > 1 and b.dice.chance(0.3) and b.uses("shuffled_yields") else totals
        )

    total, *others = loops.counted(b, [first] * (1 if shares_total else count), body, attributes=attributes)
    b.traits.add("dot_in_loop")
    return elementwise.mixed(b, total, others[0]) if others else total


def matmul(b: Builder) -> Term:
    product = _any_product(b)
    if b.dice.chance(0.2):
        return _accumulate(b, product, b.constant(product.total, 0))
    attributes: dict[str, Property] = {"tt.disallow_acc_multi_buffer": ""} if b.dice.chance(0.08) else {}
    # Hopper's pass is known to crash on most loops, so it gets few.
    may_specialize = b.warps >= 4 and (b.target.capability >= 100 or b.dice.chance(0.25))
    if may_specialize and b.uses("auto_warp_specialize"):
        attributes["tt.warp_specialize"] = ""
        b.features |= {"descriptors"}
        b.features -= {"several_ctas"}
    if not b.dice.chance(0.8 if "tt.warp_specialize" in attributes else 0.55) or not b.uses("nested_loops"):
        return _along_depth(b, product, attributes)
    on_outer = b.dice.chance(0.8)

    def tile(carried: list[Term]) -> list[Term]:
        total = _along_depth(b, product, {} if on_outer else attributes)
        with b.without("loops", "while_loops"):
            memory.store(b, b.grow(total, b.dice.between(0, 1)))
        return [elementwise.mixed(b, each, total) for each in carried]

    firsts = [b.constant(product.total, 0)] if b.dice.chance(0.25) else []
    results = loops.counted(b, firsts, tile, is_outer=True, attributes=attributes if on_outer else {})
    return results[0] if results else memory.load(b, Form((32,), "i32"))


def dot(b: Builder, value: Term) -> Term | None:
    """The value is one factor, and the other is square."""
    if b.has_layouts or value.form.rank != 2 or min(value.form.shape) < 16 or max(value.form.shape) > 128:
        return None
    sides = [axis for axis in (1, 0) if value.form.shape[axis] <= 64]
    if not sides:
        return None
    axis, dtype = sides[0] if b.dice.chance(0.7) else sides[-1], b.dice.pick(("f16", "f16", "bf16"))
    value, square = dtypes.cast(b, value, dtype), _operand(b, Form((value.form.shape[axis],) * 2, dtype))
    left, right = (value, square) if axis else (square, value)
    return _multiply(b, left, right, b.constant(value.form.but(dtype="f32"), 0))
