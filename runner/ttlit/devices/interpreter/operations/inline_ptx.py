"""Inline PTX, which only the emulator can give a meaning. Each thread of a small kernel runs one pack."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from ttlit.base.errors import CannotJudge, Problem
from ttlit.base.formats import Array
from ttlit.base.targets import CUDA
from ttlit.devices.interpreter.bounds import bits_of
from ttlit.devices.interpreter.doubts import UNDETERMINED, Cause, gravest
from ttlit.devices.interpreter.operations import functions
from ttlit.devices.interpreter.operations.functions import Function
from ttlit.devices.interpreter.table import Compute, Site, means
from ttlit.devices.interpreter.tasks import Task
from ttlit.devices.interpreter.values import Element, Tensor, unsigned
from ttlit.launch.memory import Allocation
from ttlit.launch.ptx_launch import Pointer, PtxLaunch

_OPEN = Cause(UNDETERMINED, "inline PTX that approximates, or that tells the time or the place")
_THREADS = 1024
_REGISTER_BYTES = {"b": 1, "c": 2, "h": 2, "r": 4, "f": 4, "l": 8, "d": 8}
# What depends on the layout, or on memory.
_REFUSED = re.compile(
    r"\b(?:ld|st|atom|red|cp|shfl|vote|match|redux|elect|activemask|bar|barrier|mbarrier|mma|wgmma|tcgen05"
    r"|ldmatrix|stmatrix|movmatrix|tensormap|multimem|call|exit|trap)\b(?=[.\s;])|%(?:n?tid|lane\w+|warpid|n?cta\w+|\w*cluster\w+)"
)
_UNSTEADY = re.compile(
    r"\.approx\b|\.full\b|%(?:clock|globaltimer|n?smid)|\bmul\.b?f\d.*\b(?:add|sub)\.b?f\d", re.S
)
_APPROXIMATIONS = {
    "ex2": functions.FUNCTIONS["exp2"],
    "lg2": Function(np.log2, 2, 2.0**-22),
    "rcp": Function(np.reciprocal, 1, is_rough=functions.holds_zero),
    "sqrt": functions.FUNCTIONS["sqrt"],
    "rsqrt": functions.FUNCTIONS["rsqrt"],
    "tanh": Function(np.tanh, 2**12),
    "div": functions.FAST_DIVIDE,
}


def _registers(element: Element, pack: int) -> tuple[int, int]:
    """How many registers a pack of these fills, and the bytes of each. Narrow elements share 32 bits."""
    together = min(max(4 // element.size, 1), pack)
    return pack // together, together * element.size


def _kernel(site: Site, text: str, constraints: Sequence[str], outputs: int, architecture: int) -> str:
    """Each thread has a row of 8-byte slots, one for each register."""
    before, after = [], []
    for number, constraint in enumerate(constraints):
        letter = constraint.lstrip("=&+")
        name = f"%operand{letter}" if letter.isdigit() else f"%operand{number}"  # tied to an output
        letter = constraints[int(letter)].lstrip("=&+") if letter.isdigit() else letter
        if letter not in _REGISTER_BYTES:
            raise site.lacks(f"with the constraint `{constraint}`")
        slot, kind = f"[%row+{8 * number}]", f"b{8 * _REGISTER_BYTES[letter]}"
        if name == f"%operand{number}":
            before.append(f".reg .{'pred' if letter == 'b' else kind} {name};")
        if number < outputs:
            after.append(
                f"selp.b32 %word, 1, 0, {name}; st.global.b32 {slot}, %word;"
                if letter == "b"
                else f"st.global.{kind} {slot}, {name};"
            )
        else:
            before.append(
                f"ld.global.b32 %word, {slot}; setp.ne.b32 {name}, %word, 0;"
                if letter == "b"
                else f"ld.global.{kind} {name}, {slot};"
            )
        text = re.sub(rf"\$(?:{number}\b|\{{{number}\}})", name, text)
    lines = [
        f".version 8.8\n.target sm_{architecture}{'a' if architecture >= 90 else ''}\n.address_size 64",
        ".visible .entry inline(.param .u64 rows) {",
        ".reg .b64 %row; .reg .b32 %word, %block; ld.param.u64 %row, [rows];",
        f"mov.u32 %word, %tid.x; mov.u32 %block, %ctaid.x; mad.lo.u32 %word, %block, {_THREADS}, %word;",
        f"mad.wide.u32 %row, %word, {8 * len(constraints)}, %row;",
    ]
    return "\n".join([*lines, *before, text.replace("$$", "$").replace("${:uid}", "0"), *after, "ret;\n}\n"])


@means("tt.elementwise_inline_asm", ignoring="pure")
def _inline(site: Site) -> Compute:
    if site.code.target.backend != CUDA:
        raise site.lacks(f"of {site.code.target.backend.vendor}'s assembly")
    text, pack = re.sub(r"//.*", "", site.attribute("asm_string")), site.attribute("packed_element")
    constraints = [
        each.strip() for each in site.attribute("constraints").split(",") if each and "~" not in each
    ]
    given = [site.operand(at) for at in range(len(site.operation.operands))]
    made = [site.result(at) for at in range(len(site.operation.results))]
    if refused := _REFUSED.search(text):
        raise site.lacks(f"with `{refused[0]}`")
    lone = re.fullmatch(r"\s*(\w+)\.(?:approx|full)(?:\.ftz)?\.f32\s+\$0,\s*\$1(?:,\s*\$2)?;\s*", text)
    if lone and lone[1] in _APPROXIMATIONS and all(each.type.text == "f32" for each in given + made):
        return functions.approximated(site, _APPROXIMATIONS[lone[1]])
    if _UNSTEADY.search(text) or "$" not in text:
        return lambda task, *operands: [
            each.filled(_shape(site, operands), 0, _OPEN.at(site.line)) for each in made
        ]

    outputs = sum(_registers(each, pack)[0] for each in made)
    if outputs + sum(_registers(each, pack)[0] for each in given) != len(constraints):
        raise site.lacks("whose constraints do not match its operands")
    ptx = _kernel(site, text, constraints, outputs, site.code.target.capability)

    def compute(task: Task, *operands: Tensor) -> list[Tensor]:
        from ttlit.devices.emulator import emulate

        shape = _shape(site, operands)
        count = int(np.prod(shape))
        packs = -(-count // pack)
        threads = min(-(-packs // 32) * 32, _THREADS)
        slots = np.zeros((-(-packs // threads) * threads, len(constraints)), np.uint64)

        def in_packs(array: Array) -> Array:
            return np.resize(np.broadcast_to(array, shape), (packs, pack))

        column, doubt = outputs, None
        for x, element in zip(operands, given, strict=True):
            number, size = _registers(element, pack)
            slots[:packs, column : column + number] = unsigned(in_packs(x.data)).view(f"u{size}")
            column, doubt = column + number, gravest(doubt, bits_of(x, element, site.line).doubt)
        rows = Allocation("the operands", slots.reshape(-1).view(np.uint8))
        launch = PtxLaunch(ptx, "inline", (Pointer(0),), (rows,), (len(slots) // threads, 1, 1), threads)
        try:
            emulate(launch, task.run.conditions)
        except Problem as problem:
            raise CannotJudge(f"the interpreter cannot run this inline PTX: {problem}", site.line) from None
        if doubt is not None:
            doubt = in_packs(doubt).max(1).repeat(pack)[:count].reshape(shape)
        results, column = [], 0
        for element in made:
            number, size = _registers(element, pack)
            data = np.ascontiguousarray(slots[:packs, column : column + number], f"u{size}").view(
                element.dtype
            )
            results.append(Tensor(data.reshape(-1)[:count].reshape(shape), None, doubt))
            column += number
        return results

    return compute


def _shape(site: Site, operands: Sequence[Tensor]) -> tuple[int, ...]:
    return np.broadcast_shapes(site.shape, *(each.data.shape for each in operands))
