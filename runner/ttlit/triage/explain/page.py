"""The answer of `explain` as one page, with no script and nothing to fetch."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from html import escape

from ttlit.running.result import printable
from ttlit.triage import report
from ttlit.triage.explain.answer import title
from ttlit.triage.explain.explanation import Event, Explanation
from ttlit.triage.explain.heat_map import heat_maps
from ttlit.triage.subject import Failing

_CONTEXT = 8  # lines of the file on each side
_MOST_INSTRUCTIONS = 300
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 2em auto; max-width: 76em; padding: 0 1em }
h1 { font-size: 1.4em } h2 { font-size: 1.1em; margin-top: 1.8em }
code, pre, table { font: 12.5px/1.45 ui-monospace, monospace }
code { background: #eef1f4; padding: 0 .25em }
pre { background: #f6f8fa; padding: .7em; overflow: auto; max-height: 34em; margin: 0 }
mark { background: #ffd7d3; display: inline-block; min-width: 100% }
.sides { display: grid; grid-template-columns: repeat(2, minmax(0, 1fr)); gap: 1em }
svg { width: 100%; max-height: 30em }
svg text { font: .42px ui-monospace, monospace; text-anchor: middle; pointer-events: none }
table { border-collapse: collapse; width: 100%; table-layout: fixed }
td, th { padding: 1px .6em; text-align: left }
th { border-bottom: 1px solid #888; position: sticky; top: 0; background: #fff }
#details { white-space: pre-wrap }
.waits { background: #fff3c4 } .signals { background: #d9f2dc } .works { background: #dce9fb }
.hazard { background: #cf222e; color: #fff }
"""


def _text(text: str) -> str:
    return escape(printable(text))


def _markdown(text: str) -> str:
    """The findings have only code spans."""
    return re.sub(r"(`+) ?(.+?) ?\1(?!`)", r"<code>\2</code>", _text(text))


def page_of(failing: Failing, found: Explanation) -> str:
    name = failing.case.file.path.name
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{_text(name)}: ttlit explain</title><style>{_STYLE}</style>",
        f"<h1>{_text(name)}: {_markdown(title(found))}</h1><p>{_markdown(report.failure_line(failing))}</p>",
        f"<ul>{''.join(f'<li>{_markdown(finding)}</li>' for finding in found.findings)}</ul>",
    ]
    if found.tile:
        parts += [f"<h2>Wrong elements of {_text(found.tile.title)}</h2>", *heat_maps(found.tile)]
    if found.line:
        parts += [
            "<h2>The IR, and its PTX</h2>" if found.ptx else "<h2>The IR</h2>",
            _sides(failing, found, found.line),
        ]
    if found.events:
        parts += ["<h2>Timeline</h2>", *_timeline(found.events, found.hazard_line, found.hazard)]
    if found.details:
        parts += ["<h2>Details</h2>", f'<pre id="details">{_text(chr(10).join(found.details).strip())}</pre>']
    return "\n".join([*parts, "</html>\n"])


def _sides(failing: Failing, found: Explanation, line: int) -> str:
    lines = list(enumerate(failing.case.file.text.split("\n"), 1))[
        max(line - 1 - _CONTEXT, 0) : line + _CONTEXT
    ]
    shown = [
        f"<mark>{n:4} {_text(text)}</mark>" if n == line else f"{n:4} {_text(text)}" for n, text in lines
    ]
    source, ptx = "\n".join(shown), _text("\n".join(found.ptx[:_MOST_INSTRUCTIONS]))
    if not ptx:
        return f'<pre id="ir">{source}</pre>'
    return f'<div class="sides"><pre id="ir">{source}</pre><pre id="ptx">{ptx}</pre></div>'


def _timeline(events: Sequence[Event], line: int | None, hazard: str) -> Iterator[str]:
    partitions = list(dict.fromkeys(event.partition for event in events))
    marked = next((event for event in reversed(events) if hazard and event.line == line), None)
    yield (
        "<p>One order in which the partitions of a program can run, from top to bottom: "
        '<span class="waits">waits</span>, <span class="signals">arrivals</span>, '
        '<span class="works">copies, products and accesses</span>.</p>'
    )
    yield f'<table id="timeline"><tr>{"".join(f"<th>{_text(each)}</th>" for each in partitions)}</tr>'
    for event in events:
        is_signal = re.search("arrive|commit|barrier", event.operation)
        kind = "waits" if "wait" in event.operation else "signals" if is_signal else "works"
        words = f"{event.line}: {event.operation.partition('.')[2]} {event.buffers}"
        words += f" ({event.trips})" if event.trips else ""
        if event is marked:
            kind, words = "hazard", f"{words} \u2190 {hazard}"
        cell = f'<td class="{kind}">{_text(words)}</td>'
        yield f"<tr>{''.join(cell if each == event.partition else '<td></td>' for each in partitions)}</tr>"
    yield "</table>"
