"""Shapes, products, and accesses to global memory."""

from __future__ import annotations

from dataclasses import replace

from ttlit.fuzz.programs.elementwise import full, unsigned
from ttlit.fuzz.programs.layouts import laid_out, layout_of
from ttlit.fuzz.programs.writer import Term, Unsayable, Writer, call, says, template
from ttlit.ir.model import Operation, Value
from ttlit.ir.types import Type

_PRECISIONS = ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6")
_FORMATS = ("e4m3", "e5m2", "e2m3", "e3m2", "e2m1", "bf16", "fp16")
_ATOMICS = ("", "and", "or", "xor", "add", "add", "max", "min", "umax", "umin", "xchg")
_ORDERINGS, _SCOPES = {1: '"relaxed"', 2: '"acquire"', 3: '"release"'}, {2: '"cta"', 3: '"sys"'}
_DESCRIPTOR_ATOMICS = ("", "add", "min", "max", "inc", "dec", "and", "or", "xor")
_NAN_PADDING = 2

template("tt.get_program_id", "{lang}.program_id({axis})")
template("tt.get_num_programs", "{lang}.num_programs({axis})")
template("llvm.intr.assume", "{lang}.assume({0})")
template("tt.assert", "{lang}.device_assert({0})")
template("tt.gather", "{lang}.gather({0}, {1}, {axis})")
template("tt.trans", "{0}.permute({order})")
template("tt.split", "{lang}.split({0})")
template("tt.unsplat", "{0}.item()")
template("tt.cat", "tl.cat({0}, {1}, can_reorder=True)")
template("tt.descriptor_gather", "{0}.gather({1}, {2})")
template("tt.descriptor_scatter", "{0}.scatter({3}, {1}, {2})")


@says("tt.make_range")
def _range(w: Writer, op: Operation) -> str:
    return call(
        f"{w.lang}.arange", op.attribute("start"), op.attribute("end"), *laid_out(w, op.results[0].type)
    )


@says("tt.splat")
def _splat(w: Writer, op: Operation) -> Term:
    scalar, term = op.operands[0], w.terms[op.operands[0]]
    text = full(w, op.results[0].type, w.short(scalar))
    return replace(term, text=text) if term.is_literal else Term(text, w.text(scalar))


@says("tt.broadcast")
def _broadcast(w: Writer, op: Operation) -> Term:
    text, shape = w.text(op.operands[0]), op.results[0].type.shape
    return Term(call(f"{text}.broadcast_to", list(shape)), text, op.operands[0].type.shape)


@says("tt.expand_dims")
def _expand(w: Writer, op: Operation) -> str:
    axes = ["None" if axis == op.attribute("axis") else ":" for axis in range(len(op.results[0].type.shape))]
    return f"{w.text(op.operands[0])}[{', '.join(axes)}]"


def _as_written(w: Writer, text: str, type_: Type) -> str:
    """Gluon infers a layout of its own, which may be another spelling of the same."""
    return call("gl.convert_layout", text, layout_of(w, type_)) if w.is_gluon else text


@says("tt.reshape")
def _reshape(w: Writer, op: Operation) -> str:
    result = op.results[0].type
    text = call(
        f"{w.text(op.operands[0])}.reshape", list(result.shape), can_reorder=op.attribute("allow_reorder")
    )
    return _as_written(w, text, result)


@says("tt.join")
def _join(w: Writer, op: Operation) -> str:
    return _as_written(w, call(f"{w.lang}.join", *map(w.text, op.operands)), op.results[0].type)


@says("tt.histogram")
def _histogram(w: Writer, op: Operation) -> str:
    (values, *mask), result = map(w.text, op.operands), op.results[0].type
    return call(
        f"{w.lang}.histogram", values, result.shape[0], *mask, layout=next(iter(laid_out(w, result)), None)
    )


@says("tt.dot", "ttng.warp_group_dot")
def _dot(w: Writer, op: Operation) -> str:
    operands, left, result = list(map(w.text, op.operands[:3])), op.operands[0].type, op.results[0].type
    precision = f'"{_PRECISIONS[op.attribute("inputPrecision", 2)]}"' if left.element.text == "f32" else None
    imprecise = op.attribute("maxNumImpreciseAcc", 0)
    # The front end refuses more than the depth, unless that is its own default.
    imprecise = imprecise if left.element.text[:2] == "f8" and imprecise <= left.shape[-1] else None
    if op.name != "tt.dot":
        uses_total = w.short(op.operands[3]) if op.operands[3:] else None
        keywords = {"use_acc": uses_total, "precision": precision, "is_async": op.attribute("isAsync")}
        return call("hopper.warpgroup_mma", *operands, max_num_imprecise_acc=imprecise, **keywords)
    if not w.is_gluon:
        dtype = None if result.element.text == "f32" else w.dtype(result)
        return call(
            "tl.dot", *operands, input_precision=precision, max_num_imprecise_acc=imprecise, out_dtype=dtype
        )
    if result.layout and result.layout.name == "ttg.nvidia_mma":
        return call("ampere.mma_v2", *operands, input_precision=precision)
    return call("gl.amd.cdna3.mfma" if "amd_mfma" in result.text else "gl.dot_fma", *operands)


@says("tt.dot_scaled")
def _scaled_dot(w: Writer, op: Operation) -> str:
    if w.is_gluon:
        raise Unsayable("`tt.dot_scaled` with layouts")
    left, right, (total,), left_scale, right_scale = op.operand_groups()

    def operand(group: tuple[Value, ...]) -> str:
        return (
            "None"
            if not group
            else unsigned(w, *group)
            if group[0].type.element.text == "i8"
            else w.text(*group)
        )

    formats = [f'"{_FORMATS[op.attribute(f"{side}_elem_type")]}"' for side in "ab"]
    factors = operand(left), operand(left_scale), formats[0], operand(right), operand(right_scale), formats[1]
    packing = {key: "False" for key in ("lhs_k_pack", "rhs_k_pack") if not op.attribute(key, True)}
    return call("tl.dot_scaled", *factors, w.text(total), fast_math=op.attribute("fastMath"), **packing)


def _accessed(w: Writer, op: Operation) -> list[str]:
    if op.operands[0].type.pointee and op.operands[0].type.pointee.is_tensor:
        raise Unsayable("a block pointer")
    return [w.text(op.operands[0]), *map(w.short, op.operands[1:])]


@says("tt.load")
def _load(w: Writer, op: Operation) -> str:
    return call(f"{w.lang}.load", *_accessed(w, op), volatile=op.attribute("isVolatile"))


@says("tt.store")
def _store(w: Writer, op: Operation) -> str:
    return call(f"{w.lang}.store", *_accessed(w, op))


@says("tt.atomic_rmw", "tt.atomic_cas")
def _atomic(w: Writer, op: Operation) -> str:
    kind, operands = _ATOMICS[op.attribute("atomic_rmw_op", 0)] or "cas", list(map(w.text, op.operands))
    keywords = {"sem": _ORDERINGS.get(op.attribute("sem")), "scope": _SCOPES.get(op.attribute("scope"))}
    if kind[0] != "u":
        return call(f"{w.lang}.atomic_{kind}", *operands, **keywords)
    operands[:2] = (unsigned(w, each) for each in op.operands[:2])
    return f"{call(f'{w.lang}.atomic_{kind[1:]}', *operands, **keywords)}.to({w.dtype(op.results[0].type)})"


@says("tt.make_tensor_descriptor")
def _describe(w: Writer, op: Operation) -> None:
    (base, *sides), result = op.operands, op.results[0]
    # The front end takes only 1 for the last stride, which the hardware does not read.
    strides = [*(w.terms[each].short or w.text(each) for each in sides[len(sides) // 2 : -1]), "1"]
    given = (
        w.text(base),
        w.listed(sides[: len(sides) // 2]),
        f"[{', '.join(strides)}]",
        list(result.type.shape),
    )
    padding = '"nan"' if op.attribute("padding") == _NAN_PADDING else None
    function = f"{'tma' if w.is_gluon else 'tl'}.make_tensor_descriptor"
    text = call(function, *given, *laid_out(w, result.type), padding_option=padding)
    w.line(f"{w.name(result, 'desc')} = {text}")


def _reshaped(text: str, old: Value, new: Value) -> str:
    return text if old.type.shape == new.type.shape else f"{text}.reshape({list(new.type.shape)})"


@says("tt.descriptor_load")
def _load_block(w: Writer, op: Operation) -> str:
    descriptor, *at = op.operands
    return _reshaped(f"{w.text(descriptor)}.load({w.listed(at)})", descriptor, op.results[0])


@says("tt.descriptor_store", "tt.descriptor_reduce")
def _store_block(w: Writer, op: Operation) -> str:
    (descriptor, value, *at), kind = op.operands, _DESCRIPTOR_ATOMICS[op.attribute("kind", 0)]
    method = f"{w.text(descriptor)}.{f'atomic_{kind}' if kind else 'store'}"
    return call(method, w.listed(at), _reshaped(w.text(value), value, descriptor))
