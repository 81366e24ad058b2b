"""What a campaign found, for people and for programs."""

from __future__ import annotations

from typing import Any

from ttlit.fuzz.state import Filed, Progress, State
from ttlit.running.result import count
from ttlit.triage.report import Report, bullets, code, table

_SHOWN_REASONS = 5
_WORDS = {
    "passed": "passed",
    "compiled": "were only compiled",
    "failed": "failed",
    "refused": "were cleanly refused",
    "invalid": "were invalid or undefined themselves",
    "not judged": "could not be judged",
    "skipped": "more were skipped as likely to meet a known cause",
}


def _hit(causes: dict[str, Filed], progress: Progress) -> list[tuple[Filed, int]]:
    return sorted(
        ((causes[key], hits) for key, hits in progress.hits.items() if key in causes),
        key=lambda each: -each[1],
    )


def findings(state: State, progress: Progress) -> list[tuple[Filed, int]]:
    return _hit(
        {key: each for key, each in state.filed.items() if key not in (progress.known or ())}, progress
    )


def tally(state: State, progress: Progress) -> str:
    rate = f", {progress.tried / progress.seconds:.1f} a second" if progress.seconds else ""
    found = count(len(findings(state, progress)), "finding")
    return f"{count(progress.tried, 'kernel')}{rate}: {progress.outcomes.get('failed', 0)} failed, {found}"


def summary(state: State, progress: Progress, title: str) -> Report:
    def facts(each: Filed, hits: int, file: str) -> dict[str, Any]:
        place = {"pass": each.pass_name, "operation": each.operation}
        return {"file": file, "kind": each.kind, **place, "count": hits, "releases": each.releases}

    new, known = findings(state, progress), _hit(progress.known or {}, progress)
    outcomes = [
        f"{progress.outcomes[name]} {words}" for name, words in _WORDS.items() if name in progress.outcomes
    ]
    reasons = sorted(progress.reasons.items(), key=lambda each: -each[1])[:_SHOWN_REASONS]
    rows = [(code(f.file), str(hits), ", ".join(f.releases), f.sentence) for f, hits in new]
    paragraphs = [
        f"### {title}: {count(len(new), 'finding')} in {code(state.folder)}",
        f"Of {count(progress.tried, 'kernel')} in {progress.seconds:,.0f} s, "
        f"{', '.join(outcomes) or 'none ran'}.",
        table(("Test", "Kernels", "Releases that fail", "What is wrong"), rows) if rows else "",
        f"Already marked: {', '.join(f'{code(each.file)} ({hits})' for each, hits in known)}."
        if known
        else "",
        "The commonest reasons for no verdict:" if reasons else "",
        bullets(f"{hits} x {code(reason)}" for reason, hits in reasons),
    ]
    report = {
        "tried": progress.tried,
        "judged": sum(progress.outcomes.get(name, 0) for name in ("passed", "failed")),
        "findings": [facts(each, hits, str(state.folder / each.file)) for each, hits in new],
        "known": [facts(each, hits, each.file) for each, hits in known],
        "outcomes": progress.outcomes,
        "reasons": progress.reasons,
        "seconds": progress.seconds,
    }
    return Report(paragraphs, report, status=int(bool(new)))
