"""The `filecheck` package, made to fail wherever LLVM's FileCheck would. Also runs as a script."""

from __future__ import annotations

import contextlib
import io
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from filecheck.compiler import compile_uops
from filecheck.error import CheckError
from filecheck.finput import FInput
from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options
from filecheck.parser import Parser


class _StrictMatcher(Matcher):  # type: ignore[misc]
    """Keeps the package's parser and patterns, but places each match as LLVM does."""

    matched = False  # whether there is a line for `-NEXT` to follow
    previous_end = 0

    def _pre_check(self, op: Any) -> None:
        if op.name in ("NEXT", "SAME", "EMPTY") and not self.matched:
            raise CheckError(f"found '{op.check_name}' without previous '{op.prefix}: line", op)
        self.matched |= op.name not in ("NOT", "DAG")
        super()._pre_check(op)

    def _post_check(self, op: Any) -> None:
        if op.prefix == "SYNTH":  # the package stops a last `-NOT` one character early
            self.file.range.start = len(self.file.content)
        super()._post_check(op)
        if op.name != "NOT":
            pending = self.file.is_discontigous()
            self.previous_end = pending.end_of_last_hole() if pending else self.file.range.start

    def check_label(self, op: Any) -> None:
        super().check_label(op)
        if self.opts.enable_var_scope:
            self.purge_variables()

    def check_empty(self, op: Any) -> None:
        self._on_next_line(op, re.compile(r"(?<=\n)$", re.M))

    def match_immediately(self, op: Any) -> None:
        pattern, captures = compile_uops(replace(op, name="CHECK"), self.ctx.live_variables, self.opts)
        self.capture_results(self._on_next_line(op, pattern), captures, op)

    def _on_next_line(self, op: Any, pattern: re.Pattern[str]) -> re.Match[str]:
        content = self.file.content
        start = self.previous_end + (op.name == "EMPTY")
        found = pattern.search(content, start, self.file.range.end)
        if not found or content.count("\n", self.previous_end, found.start()) != 1:
            raise CheckError(f'Couldn\'t match "{op.arg}" on the next line.', op)
        self.file.move_to(max(found.end(), self.file.range.start))
        return found


def check(flags: Sequence[str], text: str | None = None) -> tuple[int, str]:
    """FileCheck's exit status and messages, for `text` or else the input that the flags name."""
    messages = io.StringIO()
    try:
        with contextlib.redirect_stderr(messages), contextlib.redirect_stdout(messages):
            options = parse_argv_options(["filecheck", *flags])
            text = FInput.from_opts(options).content if text is None else text
            if not options.strict_whitespace:
                # LLVM folds both sides. The package folds only literal text, so a regex misses a tab.
                text = re.sub(r"[ \t]+", " ", text)
            parser = Parser.from_opts(options)
            if not options.strict_whitespace:
                parser.input = io.StringIO(re.sub(r"[ \t]+", " ", parser.input.getvalue()))
            status = _StrictMatcher(options, FInput("-", text), parser).run()
    except Exception as error:  # it raises for each flag and pattern that it does not support
        place = next((f"{flag}:1:" for flag in flags if not flag.startswith("-")), "")
        return 2, f"{place} error: the `filecheck` package cannot do this ({error}); use LLVM's FileCheck\n"
    return status, messages.getvalue()


if __name__ == "__main__":
    exit_status, report = check(sys.argv[1:])
    sys.stderr.write(report)
    sys.exit(exit_status)
