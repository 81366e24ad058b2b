"""Programs compute what their tests' IR means."""

import re
from dataclasses import replace

import pytest

from ttlit.base.targets import TARGETS
from ttlit.fuzz.generation.generator import generate
from ttlit.fuzz.programs.program import write_program
from ttlit.fuzz.programs.study import Study
from ttlit.header.model import Case
from ttlit.header.parse import read_test
from ttlit.running.options import Options
from ttlit.running.run import host_for, run_case

EVERY_ELEMENT = 10**6


def case_of(path, text, target="sm_90"):
    path.write_text(text)
    return Case(read_test(path), TARGETS[target])


def program_of(case, sentence="It passes.", **wishes):
    wishes = {"only_compiles": False, "has_failed": False, "most_checked": EVERY_ELEMENT, **wishes}
    return write_program(Study(case, Options()), sentence, **wishes).text


def expecting_otherwise(text):
    return re.sub(r"(expected = \[|new_tensor\(\[)[^,\]]+", r"\g<1>12345", text, count=1)


@pytest.mark.parametrize(
    ("target", "seeds"), [("sm_90", range(4)), ("sm_100", range(8, 12)), ("gfx942", range(16, 19))]
)
def test_generated_kernels(target, seeds, tmp_path, endings):
    compiler, cases = host_for(Options()).compiler, []
    for seed in seeds:
        specimen = generate(seed, TARGETS[target], compiler)
        cases.append(case_of(tmp_path / f"seed{seed}.{specimen.stage}", specimen.text, target))
    texts = [program_of(case, is_guarded=number % 4 == 3) for number, case in enumerate(cases)]
    found = endings([*texts, *map(expecting_otherwise, texts)], "--target", target)

    checked = 0
    for case, text, ending, otherwise in zip(cases, texts, found, found[len(texts) :], strict=False):
        if ending:  # only a bug in Triton excuses that
            whole = replace(case, file=replace(case.file, frontend_passes=case.file.stage == "ttir"))
            assert run_case(whole).status == "failed", f"{case.file.path.name}: {ending}"
        elif expecting_otherwise(text) != text:
            assert otherwise.startswith("AssertionError"), case.file.path.name
            checked += 1
    assert 2 * checked >= len(cases)


FLOAT_PREDICATES = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"
INTEGER_PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge"
LAGGING = """%c1 = arith.constant 1 : i32
%c4 = arith.constant 4 : i32
%t, %r = scf.for %k = %c1 to %c4 step %c1 iter_args(%a = %i, %b = %i) -> (tensor<8xi8>, <i8>) : i32 {
  %sum = arith.addi %a, %j : <i8>
  scf.yield %sum, %a : <i8>, <i8>
}"""
# Each gives %r, from the i8s %i and %j, the booleans %p and %q, and the floats %x and %y.
STEPS = [
    *(("i1", f"%r = arith.cmpf {name}, %x, %y : <f32>") for name in FLOAT_PREDICATES.split()),
    *(("i1", f"%r = arith.cmpi {name}, %i, %j : <i8>") for name in INTEGER_PREDICATES.split()),
    *(("i1", f"%r = arith.cmpi {name}, %p, %q : <i1>") for name in INTEGER_PREDICATES.split()),
    *(("i8", f"%r = arith.{name} %i, %j : <i8>") for name in ("divsi", "divui", "remsi", "remui", "minui")),
    ("i8", LAGGING),
    ("i8", "%r = arith.extsi %p : <i1> to <i8>"),
    ("i32", "%r = arith.extui %i : <i8> to <i32>"),
    ("f32", "%r = arith.uitofp %i : <i8> to <f32>"),
    ("f32", "%r = arith.sitofp %p : <i1> to <f32>"),
    ("f32", "%r = arith.maximumf %x, %y : <f32>"),
    ("f32", "%r = arith.minnumf %x, %y : <f32>"),
    ("i32", "%t = arith.negf %y : <f32>\n%r = arith.bitcast %t : <f32> to <i32>"),
    ("i32", "%t = arith.constant dense<-0.0> : <f32>\n%r = arith.bitcast %t : <f32> to <i32>"),
    ("f32", "%t = arith.constant dense<0xFF800000> : <f32>\n%r = arith.addf %t, %y : <f32>"),
]


def load(name, pointer, dtype):
    return f"""%{name}s = tt.splat %{pointer} : !tt.ptr<{dtype}> -> <!tt.ptr<{dtype}>>
    %{name}a = tt.addptr %{name}s, %range : <!tt.ptr<{dtype}>>, <i32>
    %{name} = tt.load %{name}a : <!tt.ptr<{dtype}>>
    """


def test_operations_whose_python_differs_most(tmp_path, endings):
    """The parameters have names that Python or the program needs."""
    header = """// RUN: ttlit run %s
    // INPUT: i = tensor([-128, -3, 5, 5, 0, 127, -2, 6], dtype=i8)
    // INPUT: j = tensor([3, -3, -6, 2, 1, -128, 7, -4], dtype=i8)
    // INPUT: x = tensor([nan, 1, 2, 3, -inf, 0, nan, -1], dtype=f32)
    // INPUT: y = tensor([1, 1, 3, 2, inf, -0.0, 0, -1], dtype=f32)
    """
    parameters = ["%lambda: !tt.ptr<i8>", "%tl: !tt.ptr<i8>", "%range.0: !tt.ptr<f32>", "%got: !tt.ptr<f32>"]
    body = "%range = tt.make_range {start = 0 : i32, end = 8 : i32} : <i32>\n"
    body += (
        load("i", "lambda", "i8")
        + load("j", "tl", "i8")
        + load("x", "range.0", "f32")
        + load("y", "got", "f32")
    )
    body += "%p = arith.trunci %i : <i8> to <i1>\n%q = arith.trunci %j : <i8> to <i1>\n"
    for number, (dtype, step) in enumerate(STEPS):
        if dtype == "i1":
            dtype, step = "i8", f"{step.replace('%r', '%t')}\n%r = arith.extui %t : <i1> to <i8>"
        header += (
            f"// OUTPUT: out{number} = full((8,), 9, dtype={dtype})\n// EXPECT: interpreted(out{number})\n"
        )
        parameters.append(f"%out{number}: !tt.ptr<{dtype}>")
        step += f"\n{load('o', f'out{number}', dtype)}tt.store %oa, %r : <!tt.ptr<{dtype}>>\n"
        body += re.sub(r"%(r|t|o[sa]?)\b", rf"%\g<1>{number}", step)
    body = re.sub(r"(?<= )<", "tensor<8x", body)
    ir = f"tt.func public @kernel({', '.join(parameters)}) {{\n{body}tt.return\n}}\n"
    case = case_of(tmp_path / "many.ttir", re.sub(r"(?m)^ +", "", header) + ir)

    text = program_of(case, "A sentence\nraise SystemExit")
    assert len(re.findall(r"^got = ", text, re.M)) == len(STEPS)
    assert endings([text]) == [""]
