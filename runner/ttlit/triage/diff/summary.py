"""The Markdown for a pull request. It shows a file once where all its variants tell the same story."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ttlit.devices.interpreter.device import TtgirInterpreter
from ttlit.devices.registry import DEVICES, NONE
from ttlit.header.expressions.syntax import shorten
from ttlit.running.result import count
from ttlit.triage.diff.limits import Limit
from ttlit.triage.diff.measures import MEASURES
from ttlit.triage.diff.pairs import Move, Pair
from ttlit.triage.report import bullets, code, table

_VERDICT_ROWS = {"worse": 12, "better": 5, "other": 3}
_MESSAGE_WIDTH = 70
# Times vary, so a suite's total counts as changed only past both of these.
_TOTAL_SHARE, _TOTAL_SECONDS = 0.25, 10


def _amount(name: str, value: float) -> str:
    if name == "gpu_seconds":
        return f"{value * 1e6:,.1f} us"
    if name == "compile_seconds":
        return f"{value:,.2f} s" if value < 10 else f"{value:,.0f} s"
    return f"{value:.1f}" if MEASURES[name].is_width else f"{value:,.0f}"


def _change(old: float, new: float) -> str:
    share = (new - old) / old if old else 0
    return f"{share:+.{0 if abs(share) >= 0.095 else 1}%}" if old else "from 0"


class Summary:
    def __init__(
        self, pairs: Sequence[Pair], names: tuple[str, str], limits: Sequence[Limit], folder: Path
    ) -> None:
        self.pairs, self.names, self.limits, self.folder = pairs, names, limits, folder
        self.moves = {name: [move for pair in pairs if (move := pair.move(name))] for name in MEASURES}
        self._root = os.path.commonpath([pair.case.file.path.absolute().parent for pair in pairs])

    def _file(self, pair: Pair) -> str:
        return os.path.relpath(pair.case.file.path, self._root)

    def _at(self, move: Move) -> str:
        span = f"{_amount(move.name, move.old)} to {_amount(move.name, move.new)}"
        return f"{span} in {code(f'{self._file(move.pair)}[{move.pair.case.label}]')}"

    def _extremes(self, name: str, sign: int, most: int = 1) -> list[Move]:
        """Of different files. A count that was 0 has no share, so counts go by their size."""
        by_share = name.endswith("seconds") or MEASURES[name].is_width
        moves = [move for move in self.moves[name] if sign * move.loss > 0]
        moves.sort(key=lambda move: -abs(move.share if by_share else move.loss))
        firsts: dict[Path, Move] = {}
        for move in moves:
            firsts.setdefault(move.pair.case.file.path, move)
        return list(firsts.values())[:most]

    def paragraphs(self) -> list[str]:
        title = f"## Triton {code(self.names[0])} against {code(self.names[1])}"
        changed = sum(pair.changed for pair in self.pairs)
        headlines, verdicts = bullets(self._headlines()), list(self._verdicts())
        if not (changed or verdicts or headlines or any(self.moves.values())):
            return [title, f"No verdict and no code changed. {self._coverage()}"]
        where = f", and {code(self.folder)} has a diff of each" if changed else ""
        overview = f"The code of {count(changed, 'variant')} changed{where}. {self._coverage()}"
        return [title, headlines, overview, *verdicts, *self._metrics()]

    def _coverage(self) -> str:
        files = len({pair.case.file.path for pair in self.pairs})
        common = [pair for pair in self.pairs if pair.old.is_judged and pair.new.is_judged]
        places = defaultdict[str, int](int)
        for pair in common:
            places[pair.new.device if pair.new.device != NONE else pair.old.device] += 1
        words = {name: kind.place for name, kind in DEVICES.items()} | {NONE: "with no launch"}
        words[TtgirInterpreter.name] += " (no machine code was run)"
        parts = [f"{places[name]} {text}" for name, text in words.items() if places[name]]
        left = f"; {len(self.pairs) - len(common)} were not" if len(common) < len(self.pairs) else ""
        total = f"{count(len(self.pairs), 'variant')} in {count(files, 'file')}"
        return f"Of {total}, {len(common)} were judged on both sides: {', '.join(parts)}{left}."

    def _headlines(self) -> Iterator[str]:
        if worse := [pair for pair in self.pairs if pair.direction == "worse"]:
            marked = sum(pair.new.is_marked for pair in worse)
            yield f"**{count(len(worse), 'verdict')} got worse**" + (
                f", {marked} marked XFAIL." if marked else "."
            )
        for limit in self.limits:
            if breaches := limit.breaches(self.pairs):
                yield f"**Past {code(limit)}** in {count(len(breaches), 'variant')}: {self._at(breaches[0])}."
        for name, words in (
            ("gpu_seconds", "Slower on the GPU"),
            ("spills", "More spills"),
            ("compile_seconds", "Slower to compile"),
        ):
            if losses := self._extremes(name, 1, most=3):
                total = sum(move.loss > 0 for move in self.moves[name])
                yield f"**{words}** in {count(total, 'variant')}: {'; '.join(map(self._at, losses))}."
        old, new = self._totals("compile_seconds")
        if self._are_times_comparable() and abs(new - old) > max(_TOTAL_SHARE * old, _TOTAL_SECONDS):
            yield f"**Compiling takes {_change(old, new)}** over the suite."

    def _are_times_comparable(self) -> bool:
        """The cache remembers a compile's time, but not how busy the machine was."""
        both = [pair for pair in self.pairs if pair.old.metrics and pair.new.metrics]
        return all(pair.old.is_fresh == pair.new.is_fresh for pair in both) and any(
            p.old.is_fresh for p in both
        )

    def _verdicts(self) -> Iterator[str]:
        rows = []
        for direction, most in _VERDICT_ROWS.items():
            groups = defaultdict[tuple[str, str, str], list[Pair]](list)
            for pair in (pair for pair in self.pairs if pair.direction == direction):
                groups[self._file(pair), pair.old.verdict, pair.new.verdict].append(pair)
            ordered = sorted(groups.items(), key=lambda group: (group[1][0].new.is_marked, -len(group[1])))
            for (file, old, new), (first, *others) in ordered[:most]:
                variants = count(1 + len(others), "variant") if others else code(first.case.label)
                why = f": {code(shorten(first.new.message, _MESSAGE_WIDTH))}" if direction == "worse" else ""
                rows.append(
                    (direction, code(file), variants, old, new + " (XFAIL)" * first.new.is_marked + why)
                )
            if rest := ordered[most:]:
                files, variants = len({key[0] for key, _ in rest}), str(sum(len(own) for _, own in rest))
                rows.append((direction, f"{files} more", variants, "", ""))
        if rows:
            yield from ("### Verdicts", table(("", "File", "Variants", "Old", "New"), rows))

    def _totals(self, name: str) -> tuple[float, float]:
        both = [pair for pair in self.pairs if name in pair.old.metrics and name in pair.new.metrics]
        divisor = max(len(both), 1) if MEASURES[name].is_width else 1
        return (
            sum(pair.old.metrics[name] for pair in both) / divisor,
            sum(pair.new.metrics[name] for pair in both) / divisor,
        )

    def _metrics(self) -> Iterator[str]:
        totals, extremes, steady = [], [], []
        for name, measure in MEASURES.items():
            old, new = self._totals(name)
            if not self.moves[name] and not (name.endswith("seconds") and old):
                steady += [measure.title] if old else []
                continue
            worse = sum(move.loss > 0 for move in self.moves[name])
            counts = (str(worse), str(len(self.moves[name]) - worse))
            is_cached = name == "compile_seconds" and not self._are_times_comparable()
            title = measure.title + ", mean" * measure.is_width + " (from the cache)" * is_cached
            totals.append((title, _amount(name, old), _amount(name, new), _change(old, new), *counts))
            if self.moves[name]:
                ends = ("".join(map(self._at, self._extremes(name, sign))) for sign in (1, -1))
                extremes.append((measure.title, *ends))
        if totals:
            yield from ("### Totals", table(("", "Old", "New", "Change", "Worse", "Better"), totals))
        if steady:
            yield f"Unchanged: {'; '.join(steady)}."
        if extremes:
            yield from ("### Largest moves", table(("", "Worse", "Better"), extremes))
