"""Applies the table of drifts to a text."""

from __future__ import annotations

from dataclasses import dataclass

from ttlit.ir.respell.probes import ParseError
from ttlit.ir.respell.source import Source, Unspellable
from ttlit.ir.respell.table import DRIFTS, Rewrite


@dataclass(frozen=True)
class Respelled:
    text: str
    # A few words for each kind of change.
    changes: tuple[str, ...]


@dataclass(frozen=True)
class Untranslatable:
    # Triton's diagnostics for the respelled text, whose lines are the file's; or a reason of ours.
    error: str
    # The line that a reason of ours is about. None where `error` is Triton's.
    line: int | None = None
    changes: tuple[str, ...] = ()


def respell(text: str, parse_error: ParseError) -> Respelled | None:
    """`text` in a spelling that `parse_error` accepts, if there is one that means the same.

    Pass the same `parse_error` object each time: what its Triton accepts is remembered under it.
    """
    result = translate(text, parse_error)
    return result if isinstance(result, Respelled) else None


def translate(text: str, parse_error: ParseError) -> Respelled | Untranslatable:
    """Like `respell`, but says what is still wrong once the drift is out of the way."""
    return _verified(rewrite(text, parse_error), parse_error)


def reconcile(text: str, parse_error: ParseError) -> Respelled | Untranslatable:
    """For a text that parses as written: deals with what this Triton would ignore or misread.

    Most texts have nothing of the kind. They come back unchanged, at the cost of no parse.
    """
    result = rewrite(text, parse_error, parses=True)
    return _verified(result, parse_error) if result.changes else result


def adapt(text: str, parse_error: ParseError) -> Respelled | Untranslatable:
    """The text that this Triton should be given, whether or not it parses as written."""
    return (reconcile if parse_error(text) is None else translate)(text, parse_error)


def rewrite(text: str, parse_error: ParseError, *, parses: bool = False) -> Respelled | Untranslatable:
    """Rewrites without parsing the result, so `text` may hold `${...}` templates.

    If it `parses` as written, only what this Triton would ignore or misread is looked at.
    """
    drifts = [drift for drift in DRIFTS if drift.silent or not parses]
    # Each rewrite then sees the syntax of the release next to its own.
    steps = [(drift, drift.forward, True) for drift in drifts]
    steps += [(drift, drift.backward, False) for drift in reversed(drifts)]
    source = Source(text)
    changes: list[str] = []
    for drift, step, is_forward in steps:
        if step is None:
            continue
        try:
            edited = _attempt(step, source)
        except Unspellable as refusal:
            if drift.is_new.holds(parse_error) == is_forward:
                return Untranslatable(str(refusal), source.line_of(refusal.position), tuple(changes))
            continue
        if edited and drift.is_new.holds(parse_error) == is_forward:
            source = edited
            changes.append(drift.change(is_forward))
    return Respelled(source.text, tuple(dict.fromkeys(changes)))


def _attempt(step: Rewrite, source: Source) -> Source | None:
    edits = list(step(source))
    return source.edited(edits) if edits else None


def _verified(result: Respelled | Untranslatable, parse_error: ParseError) -> Respelled | Untranslatable:
    if isinstance(result, Respelled) and (error := parse_error(result.text)) is not None:
        return Untranslatable(error, changes=result.changes)
    return result
