"""What `explain` has found, as plain data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ttlit.compiler.model import PassRun, Time
from ttlit.triage.symptom import Blame

if TYPE_CHECKING:
    from ttlit.base.arrays import Array


@dataclass(frozen=True)
class Tile:
    """A wrong value, in arrays of its shape."""

    title: str
    wrong: Array
    expected: Array
    actual: Array
    owners: Array | None = None  # the thread that holds each element


@dataclass(frozen=True)
class Event:
    """An operation by which a partition waits, signals or starts something asynchronous."""

    partition: str
    operation: str
    line: int | None
    trips: str
    buffers: str  # and barriers


@dataclass
class Explanation:
    blame: Blame | None = None
    run: PassRun | None = None
    operation: str | None = None
    line: int | None = None
    name: str | None = None  # of its result
    is_confident: bool = True
    findings: list[str] = field(default_factory=list)  # sentences of Markdown
    details: list[str] = field(default_factory=list)  # lines of plain text
    facts: dict[str, object] = field(default_factory=dict)  # more for --json
    tile: Tile | None = None
    ptx: list[str] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    hazard: str = ""  # the kind of a failure that stops the launch
    hazard_line: int | None = None
    times: tuple[Time, ...] = ()
