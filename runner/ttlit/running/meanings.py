"""Turns what the interpreter found into expectations, and counts what it left undetermined."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ttlit.base.arrays import Array, numeric
from ttlit.devices.interpreter import doubts
from ttlit.verdict.numbers import wrong_elements
from ttlit.workload.evaluate import Meant
from ttlit.workload.expectation import Expectation, Tolerance

if TYPE_CHECKING:
    from ttlit.devices.interpreter.meaning import Meaning, Reading


def _without_width(reading: Reading) -> Array:
    """A wide bound is no reason to leave an element out where the test gives its own tolerance."""
    return np.asarray(reading.undetermined & (reading.doubts != doubts.TOO_WIDE.at(None)))


def expectation_of(meant: Meant, meaning: Meaning) -> Expectation:
    reading = meaning.read(meant.subject)
    return Expectation(
        meant.name,
        meant.line,
        meant.subject,
        reading.values,
        meant.tolerance or Tolerance(derived=reading.wrong),
        uncompared=_without_width(reading) if meant.tolerance else reading.undetermined,
        unstored=reading.unwritten,
    )


def as_far_as_meant(expectation: Expectation, meaning: Meaning) -> Expectation:
    """For judging the interpreter's own results. It leaves out the elements on which the IR is silent.

    Among them are those that miss their tolerance, but which a right compiler could bring within it.
    """
    reading, tolerance = meaning.read(expectation.view), expectation.tolerance
    uncompared = _without_width(reading) & ~reading.unwritten
    if reading.bound.any():
        with np.errstate(all="ignore"):
            ours, wanted = numeric(reading.values).astype(np.float64), numeric(expectation.reference)
            nearest = np.clip(wanted, ours - reading.bound, ours + reading.bound)
            reaches = np.abs(nearest - wanted) <= tolerance.atol + tolerance.rtol * np.abs(wanted)
        misses = wrong_elements(reading.values, expectation.reference, tolerance)
        uncompared = uncompared | (misses & reaches & (reading.bound > 0))
    if expectation.uncompared is not None:
        uncompared = uncompared | expectation.uncompared
    return replace(expectation, uncompared=np.asarray(uncompared))


def undetermined_in(expectation: Expectation, meaning: Meaning) -> str:
    """How many of its elements are not compared, and why. Empty if all are."""
    mask = expectation.uncompared
    if mask is None or not mask.any():
        return ""
    codes, counts = np.unique(meaning.read(expectation.view).doubts[mask], return_counts=True)
    causes = []
    for code in codes[np.argsort(-counts)][:3]:
        text, line = doubts.explain(code) if code else ("a tolerance tighter than the IR's own bound", None)
        causes.append(f"{text} (line {line})" if line else text)
    return (
        f"{np.count_nonzero(mask)} of {mask.size} elements of `{expectation.subject}` are undetermined, "
        f"and not compared: {'; '.join(causes)}"
    )
