"""Rewrite a file's IR in the syntax of another Triton release."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from ttlit.base.errors import BadTest
from ttlit.base.files import write_atomically
from ttlit.commands import common
from ttlit.compiler import diagnostics
from ttlit.devices.registry import NONE
from ttlit.header.parse import parse_test, read_text
from ttlit.header.scope import Scope
from ttlit.header.splits import splits_of
from ttlit.header.variants import list_cases
from ttlit.ir import scanner
from ttlit.ir.respell import Respelled, Untranslatable, reconcile, rewrite, translate
from ttlit.running.host import Host


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument(
        "--to", required=True, metavar="VERSION|DIR", help="a release, or a folder with a `triton` package"
    )
    place = parser.add_mutually_exclusive_group()
    place.add_argument("-o", "--output", type=Path, metavar="OUT", help="write here, not to standard output")
    place.add_argument("-i", "--in-place", action="store_true", help="rewrite FILE")


def main(arguments: argparse.Namespace) -> int:
    path: Path = arguments.file
    read_text(path)  # refuses what is not a text file
    # Byte for byte, so that line ends and a byte-order mark survive.
    text = path.read_bytes().decode(errors="surrogateescape")
    host = Host(device=NONE, triton=arguments.to)
    lines, changes = text.split("\n"), list[str]()
    for split in splits_of(text):
        part, own = respell_file(split.text, path, host), slice(split.lines.start, split.lines.stop)
        lines[own] = part.text.split("\n")[own if split.number else slice(None)]
        changes += part.changes
    result = Respelled("\n".join(lines), tuple(dict.fromkeys(changes)))

    if arguments.output or (arguments.in_place and result.text != text):
        write_atomically(arguments.output or path, result.text)
    elif not arguments.in_place:
        common.write_out(result.text)
    note = f"respelled: {'; '.join(result.changes)}" if result.changes else "nothing to respell"
    print(f"{path}: Triton {host.triton.version}: {note}", file=sys.stderr)
    return 0


def respell_file(text: str, path: Path, host: Host) -> Respelled:
    """Rewrites the template, and requires each variant of the result to be what `run` would compile."""
    parse_error = host.compiler.parse_error
    expected: dict[str, str] = {}
    changes: list[str] = []
    parses = True
    for label, ir in _variants(text, path, host):
        is_accepted = parse_error(ir) is None
        variant = (reconcile if is_accepted else translate)(ir, parse_error)
        if isinstance(variant, Untranslatable):
            raise _untranslatable(variant, label, host)
        expected[label] = variant.text
        changes += variant.changes
        parses &= is_accepted

    result = rewrite(text, parse_error, parses=parses) if changes or not expected else Respelled(text, ())
    if isinstance(result, Untranslatable):
        raise BadTest(_DEPENDS_ON_TEMPLATE, result.line)
    for label, ir in _variants(result.text, path, host):
        for number, (got, wanted) in enumerate(
            zip(ir.split("\n"), expected[label].split("\n"), strict=True), 1
        ):
            if "".join(got.split()) != "".join(wanted.split()):
                raise BadTest(_DEPENDS_ON_TEMPLATE, number)
    return Respelled(result.text, tuple(dict.fromkeys(changes or result.changes)))


_DEPENDS_ON_TEMPLATE = (
    "how to respell this line depends on the value of a `${...}`; write that value out, or leave the file "
    "as it is: `ttlit run` and `ttlit expand` respell each variant by itself"
)


def _variants(text: str, path: Path, host: Host) -> Iterator[tuple[str, str]]:
    """The label and the bare IR of each variant that is meant to compile."""
    text = text.encode(errors="surrogateescape").decode("utf-8-sig", errors="replace")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    code = scanner.without_comments(text)
    if "${" not in code and "EXPECT-ERROR:" not in text:
        # A dump has no header, and its comments need not be ours.
        yield "", scanner.bare(code)
        return
    for case in list_cases(parse_test(text, path), host):
        scope = Scope(case, host)
        if not scope.expected_errors():
            yield case.label, scanner.bare(scope.ir())


def _untranslatable(refusal: Untranslatable, label: str, host: Host) -> BadTest:
    variant = f" (variant {label})" if label else ""
    if refusal.line:
        return BadTest(refusal.error + variant, refusal.line)
    error = diagnostics.read(refusal.error).first_error
    reason = error.text if error else "its parser crashed"
    return BadTest(
        f"Triton {host.triton.version} cannot parse the IR, even respelled{variant}: {reason}",
        (error.line if error else None) or 1,
    )
