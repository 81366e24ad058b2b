"""The PTX parser, and the order in which diverged lanes run."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devices.emulator.snippets import launch_of
from ttlit.base.errors import CannotJudge
from ttlit.devices.emulator import gaps
from ttlit.devices.emulator.ptx.flow import meeting_order
from ttlit.devices.emulator.ptx.parser import parse
from ttlit.devices.emulator.ptx.syntax import Bracketed, Name, Number, Several


def body_of(code):
    return parse(f".entry k() {{\n{code}\n}}").functions["k"].body


# Each strategy gives tokens, and the tree that they mean.
NAMES = st.sampled_from(["%r1", "%tid.x", "$L__BB0_2", "_", "global_smem", "p"])
INTEGERS = st.one_of(
    st.integers(0, 2**64).flatmap(
        lambda n: st.sampled_from([str(n), hex(n), f"0X{n:X}U", bin(n), f"0{n:o}"]).map(
            lambda text: ([text], n)
        )
    ),
    st.integers(1, 2**63).map(lambda n: (["-", str(n)], -n)),
)
SIMPLE = st.one_of(
    NAMES.map(lambda name: ([name], Name(name))),
    NAMES.map(lambda name: (["!", name], Name(name, negated=True))),
    INTEGERS.map(lambda pair: (pair[0], Number(pair[1]))),
    st.integers(0, 2**32 - 1).map(lambda bits: ([f"0f{bits:08X}"], Number(bits, 32))),
    st.integers(0, 2**64 - 1).map(lambda bits: ([f"0d{bits:016x}"], Number(bits, 64))),
    st.floats(0, 1e30).map(lambda x: ([f"{x:.17e}"], Number(*struct.unpack("<Q", struct.pack("<d", x)), 64))),
)


def listed(pairs):
    tokens = [token for each, _ in pairs for token in (",", *each)][1:]
    return tokens, tuple(tree for _, tree in pairs)


VECTORS = (
    st.lists(SIMPLE, min_size=1, max_size=4).map(listed).map(lambda v: (["{", *v[0], "}"], Several(v[1])))
)
OPERANDS = st.one_of(
    SIMPLE,
    VECTORS,
    st.tuples(NAMES, NAMES).map(lambda ab: ([ab[0], "|", ab[1]], Several(tuple(map(Name, ab)), "|"))),
    st.tuples(NAMES, INTEGERS).map(
        lambda p: (["[", p[0], "+", *p[1][0], "]"], Bracketed(Name(p[0]), p[1][1]))
    ),
    st.tuples(NAMES, VECTORS).map(
        lambda p: (["[", p[0], ",", *p[1][0], "]"], Bracketed(Name(p[0]), 0, (p[1][1],)))
    ),
)
GAPS = st.sampled_from(["", " ", "\t", "\n", "\r\n", "/* ; { */", "// ; } x:\n"])


@given(
    st.lists(OPERANDS, max_size=4).map(listed),
    st.lists(GAPS, min_size=1),
    st.sampled_from(["", "@p ", "@!p "]),
)
def test_an_instruction_means_the_same_however_it_is_spaced(operands, gaps, guard):
    tokens, trees = operands
    spaced = "".join(token + gaps[n % len(gaps)] for n, token in enumerate(tokens))
    (instruction,) = body_of(f"{guard}op.shared::cta.L2::128B.b32 {spaced};")
    assert instruction.name == "op.shared::cta.L2::128B.b32"
    assert instruction.operands == trees
    assert instruction.guard == (Name("p", "!" in guard) if guard else None)


WHOLE = launch_of(
    """
    TABLE: .branchtargets A, B;
    { .reg .pred done; A: mbarrier.try_wait.parity.shared.b64 done, [%smem], 0; @!done bra.uni A; }
    A: shfl.sync.idx.b32 %r1|%p1, %t, 0, 31, -1; brx.idx %r1, TABLE;
    B: ld.global.v2.b32 {%r1, _}, [%in+8]; add.f32 %r1, %r1, 0f3F800000; bar.red.popc.u32 %r1, 0, !%p1;
    mov.b64 %rd1, {%r1, %r2}; atom.global.cas.b32 %r1, [%out], 0, 1; cvta.global.u64 %rd1, text;
    """,
    module=".global .align 4 .b8 text[4] = {1, 2};",
).ptx
PIECES = st.sampled_from(["", *"{}[](),;:|!@.%-+0 \n", "%r1", "1e", ".b128", ".pred", "0f", "<9>", "/*", '"'])


def test_the_sample_has_no_gaps():
    assert gaps(WHOLE) == []


@given(st.lists(st.tuples(st.integers(0, len(WHOLE)), st.integers(0, 6), PIECES), min_size=1, max_size=3))
def test_damaged_text_is_decoded_or_refused_but_never_crashes(edits):
    text = WHOLE
    for position, length, piece in edits:
        text = text[:position] + piece + text[position + length :]
    assert all(isinstance(message, str) and "emulator" in message for message in gaps(text))


def test_inline_assembly_keeps_the_line_of_its_operation():
    code = """.loc 1 7 2
      // begin inline asm
      mov.u32 %r1, 0;
      .loc 1 8 2   // k.ttir:8:2
      ld.global.b32 %r1, [%rd1];
      // end inline asm
      ret;"""
    assert [each.line for each in body_of(code)] == [7, 7, 7]


def test_lines_spans_and_scopes():
    text = """.file 1 "a//b{.ttir"
    .entry k() { .reg .b32 %r<3>;
      .loc 1 7 2
      L: mov.b32 %r2, 0;
      .loc 1 0 0
      { .reg .pred %r2; L: @%r2 bra L; }
      .loc 1 9 1, function_name $L__info, inlined_at 1 30 2
      ret; }
    .section .debug_info { .b8 1 \n $L__info: .b32 .debug_abbrev }"""
    outer, inner, last = parse(text).functions["k"].body
    assert [each.line for each in (outer, inner, last)] == [7, 7, 9]
    assert text[slice(*inner.span)] == "@%r2 bra L;"
    assert [each.scope.label("L") for each in (outer, inner, last)] == [0, 1, 0]
    assert [each.scope.variable("%r2").type for each in (outer, inner, last)] == ["b32", "pred", "b32"]
    assert outer.scope.variable("%r3") is None


@pytest.mark.parametrize("text", [".entry k() { ret;", ".tex .u64 t;", "ret;", ".entry k() { add %r1,, 2; }"])
def test_what_cannot_be_read_is_quoted(text):
    with pytest.raises(CannotJudge, match="cannot read this PTX: `"):
        parse(text)


def reachable(successors, start):
    found, waiting = set(), [start]
    while waiting:
        new = set(successors[waiting.pop()]) - found
        found |= new
        waiting += new
    return found


@given(st.lists(st.lists(st.integers(0, 7), max_size=2), min_size=8, max_size=8))
def test_a_block_runs_before_all_that_it_leads_to_unless_they_lead_back(edges):
    successors = dict(enumerate(edges))
    reach = {block: reachable(successors, block) for block in successors}
    order = meeting_order(successors, 0)
    assert order[0] == 0
    assert sorted(order) == sorted(reach[0] | {0})
    for block in order:
        assert all(
            order.index(block) < order.index(other) for other in reach[block] if block not in reach[other]
        )
