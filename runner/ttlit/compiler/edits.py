"""Stages that the user has edited: whether they still fit the test, and how their lines reach a report."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

from ttlit.base.errors import BadTest
from ttlit.compiler import signature, stages
from ttlit.compiler.model import SOURCE_STEM, Edit
from ttlit.ir import scanner

STAGES = ("ttgir", "llir", "ptx")

_BOUNDARY = {"ttgir": r"(?<=^\})$", "llir": r"^(?=target datalayout)", "ptx": r"^(?=\.version)"}
_KERNEL = {
    "ttgir": scanner.KERNEL,
    "llir": re.compile(r'^define (?!internal|private)[^@\n]*@("[^"\n]*"|[\w$.-]+)\(', re.M),
    "ptx": re.compile(r"\.entry\s+([\w$]+)\s*\("),
}
_NO_OWN_LOCATION = re.compile(r"\s*([\w$.-]+:|\".*\":|.*\[|i\d+ .*|)\s*")  # labels, and a switch's cases


def refusal(edit: Edit, message: str, line: int | None) -> BadTest:
    problem = BadTest(message, line or 1)
    problem.file = edit.path
    return problem


def shared_out(edit: Edit, names: Sequence[str]) -> list[Edit | None]:
    """For each kernel of a test, its part of the text. What `--emit` prints has them one after another."""
    text = scanner.bare(scanner.without_comments(edit.text)) if edit.stage == "ttgir" else edit.text
    cuts = [found.start() for found in re.finditer(_BOUNDARY[edit.stage], text, re.M)]
    if len(_KERNEL[edit.stage].findall(text)) < 2:
        cuts = []
    parts: list[Edit | None] = [None] * len(names)
    for start, end in itertools.pairwise([0, *cuts, len(text)]):
        if found := _KERNEL[edit.stage].search(text, start, end):
            free = [n for n, name in enumerate(names) if name == found[1].strip('"') and not parts[n]]
            if not free:
                fix = (
                    f"restore the name @{' or @'.join(dict.fromkeys(names))}, or name this kernel's own test"
                )
                message = f"@{found[1]} is no kernel of the test; {fix}"
                raise refusal(edit, message, scanner.line_at(text, found.start()))
            parts[free[0]] = replace(edit, text=scanner.blanked(text[:end], 0, start))
    if not any(parts):
        raise refusal(edit, f"there is no kernel here; start from what `--emit {edit.stage}` prints", 1)
    return parts


def _parameters(stage: str, text: str) -> list[str]:
    found = _KERNEL[stage].search(text)
    assert found
    if stage == "ptx":
        return [f"{width} bytes" for width in signature.parameter_widths(text, found[1])]
    if stage == "ttgir":
        kernel = signature.kernels(scanner.without_locations(text))[0]
        return [str(parameter.type.without_layout()) for parameter in kernel.parameters]
    listed = scanner.split_commas(text[found.end() : scanner.closing_bracket(text, found.end() - 1)])
    return [each.split()[0] + (" byval" if "byval" in each else "") for each in listed]


def require_same_parameters(edit: Edit, edited: str, original: str) -> None:
    ours, theirs = _parameters(edit.stage, edited), _parameters(edit.stage, original)
    if ours != theirs:
        found = _KERNEL[edit.stage].search(edit.text)
        raise refusal(
            edit,
            f"the kernel's parameters are ({', '.join(ours)}), but the test launches it with "
            f"({', '.join(theirs)}); restore them, or `--emit {edit.stage}` this variant again and edit that",
            found and scanner.line_at(edit.text, found.start()),
        )
    targets = [
        re.search(r'^\.target\s+(\w+)|ttg\.target = "(.*?)"', text, re.M) for text in (edited, original)
    ]
    if targets[0] and targets[1] and targets[0].groups() != targets[1].groups():
        line = scanner.line_at(edit.text, max(edit.text.find(targets[0][0]), 0))
        raise refusal(
            edit, f"this has `{targets[0][0]}`, and the variant `{targets[1][0]}`; fix --target", line
        )


def located_ptx(text: str) -> str:
    """For the emulator, which names an instruction by the `.loc` before it."""
    lines = re.sub(r"\.loc\s.*|// (begin|end) inline asm", "", text).split("\n")
    located, is_between = [], False
    for number, line in enumerate(lines, 1):
        code = line.partition("//")[0].strip()
        if is_between and re.match(r"[@{a-z]|\$?\w+:", code):
            located.append(f"\t.loc\t1 {number} 0")
        located.append(line)
        is_between = code.endswith((";", "{", "}", ":")) if code else is_between
        is_between &= not (code.startswith(".section") or re.match(r"\..*= *\{$", code))
    return "\n".join(located)


def located_llir(text: str) -> str:
    """With debug data that gives each instruction its own line, and the lines where they were."""
    text = stages.llir_without_debug(text)
    used, defined = (set(re.findall(pattern, text, re.M)) for pattern in (r"!(\d+)\b", r"^!(\d+) ="))
    first = max(map(int, used), default=0) + 1
    # What the dropped debug data leaves dangling.
    text = re.sub(r"(?m)(?<=^!llvm.module.flags = !\{).*(?=\})", lambda f: _defined_in(f[0], defined), text)
    tail = [f"!{number} = !{{}}" for number in sorted(used - defined)]
    nodes = [
        f'!DIFile(filename: "{SOURCE_STEM}.llir", directory: "")',
        f"distinct !DICompileUnit(language: DW_LANG_C, file: !{first}, emissionKind: LineTablesOnly)",
        "!DISubroutineType(types: !{})",
        '!{i32 2, !"Debug Info Version", i32 3}',
    ]
    lines, scope = text.split("\n"), 0
    for index, line in enumerate(lines):
        number = first + len(nodes)
        if line.startswith("define") and line.rstrip().endswith("{"):
            fields = f"file: !{first}, line: {index + 1}, type: !{first + 2}, unit: !{first + 1}"
            nodes.append(f'distinct !DISubprogram(name: "f{index}", {fields}, spFlags: DISPFlagDefinition)')
            lines[index], scope = f"{line.rstrip()[:-1]}!dbg !{number} {{", number
        elif line.startswith("}"):
            scope = 0
        elif scope and not _NO_OWN_LOCATION.fullmatch(line):
            nodes.append(f"!DILocation(line: {index + 1}, scope: !{scope})")
            lines[index] = f"{line.rstrip()}, !dbg !{number}"
    tail += [f"!llvm.dbg.cu = !{{!{first + 1}}}", f"!llvm.module.flags = !{{!{first + 3}}}"]
    return "\n".join([*lines, *tail, *(f"!{first + n} = {node}" for n, node in enumerate(nodes))]) + "\n"


def _defined_in(listed: str, defined: set[str]) -> str:
    return ", ".join(f"!{number}" for number in re.findall(r"\d+", listed) if number in defined)


def own_fault(edit: Edit, stage: str, output: str) -> BadTest | None:
    """Where the compile stopped because the edited text cannot be read."""
    if (edit.stage, stage) == ("ptx", "cubin"):
        if found := re.search(r"^ptxas.*?line (\d+); (?:error|fatal) *: (.*)", output, re.M):
            return refusal(edit, f"ptxas refuses this line: {found[2]}", int(found[1]))
    elif edit.stage == "llir" and (found := re.search(r"failed to parse IR: (.*?) ?lineno: (\d+)", output)):
        return refusal(edit, f"LLVM cannot parse this line: {found[1]}", int(found[2]))
    return None
