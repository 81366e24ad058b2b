"""Drives `git bisect` over a Triton repository. Each verdict is kept on disk, so that a run can resume."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from ttlit.base.errors import BadTest, Problem
from ttlit.base.files import write_atomically
from ttlit.compiler.releases import cache_folder, find_triton
from ttlit.header.model import Case
from ttlit.running.pool import run_isolated
from ttlit.running.result import Result, count
from ttlit.triage import report
from ttlit.triage.bisect.worktree import Worktree, attempt_git, git, resolve_commit
from ttlit.triage.report import Report, code
from ttlit.triage.subject import NoAnswer, Subject, say
from ttlit.triage.symptom import Symptom, symptoms, why_not_judged

_LISTED_SUSPECTS = 20


@dataclass(frozen=True)
class Plan:
    repository: Path
    good: str
    bad: str
    build: str
    any_failure: bool = False
    keep: bool = False


@dataclass(frozen=True)
class Step:
    """What one commit's build did with the test, before that is compared with the failure sought."""

    commit: str
    variant: str = ""
    symptom: Symptom | None = None
    obstacle: str = ""  # why it could not be judged


class _Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.steps: dict[str, Step] = {}
        with suppress(OSError, ValueError, TypeError, KeyError):  # without it, commits are only tested again
            for entry in json.loads(path.read_text()):
                symptom = entry["symptom"] and Symptom(**entry["symptom"])
                self.steps[entry["commit"]] = Step(**entry | {"symptom": symptom})

    def add(self, step: Step) -> None:
        self.steps[step.commit] = step
        write_atomically(self.path, json.dumps([asdict(step) for step in self.steps.values()]))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def bisect_commits(subject: Subject, plan: Plan, folder: Path) -> Report:
    good = resolve_commit(plan.repository, "--good", plan.good)
    bad = resolve_commit(plan.repository, "--bad", plan.bad)
    if attempt_git(plan.repository, "merge-base", "--is-ancestor", bad, good).returncode == 0:
        raise BadTest(f"--bad {plan.bad} is not after --good {plan.good}; the good commit is the older one")
    home = cache_folder() / "bisect" / _digest(plan.repository.resolve(), subject.path.resolve())
    try:
        home.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{home}.lock").acquire(timeout=0)
    except Timeout:
        raise BadTest("this test is being bisected in this repository already; let that run end") from None
    except OSError as error:
        raise BadTest(f"cannot make {home}: {error.strerror}; set TTLIT_CACHE to a writable folder") from None

    with lock:
        tested = ([(case.file.text, case.label) for case in subject.cases], subject.options, plan.build, bad)
        journal = _Journal(home / f"verdicts-{_digest(tested)}.json")
        worktree = Worktree(plan.repository, home / "worktree", bad)
        say(f"building in {worktree.path}; after an interruption, the same command resumes")

        def tidy() -> None:
            journal.path.unlink(missing_ok=True)
            if not plan.keep:
                worktree.remove()
                shutil.rmtree(home, ignore_errors=True)

        try:
            outcome = _Bisection(subject, plan, worktree, journal, folder).run(good, bad)
        except Problem:
            tidy()
            raise
        tidy()
        return outcome


class _Bisection:
    def __init__(self, subject: Subject, plan: Plan, tree: Worktree, journal: _Journal, folder: Path) -> None:
        self.subject, self.plan, self.tree, self.journal, self.folder = subject, plan, tree, journal, folder
        self.cases: Sequence[Case] = subject.cases
        self.sought: Symptom | None = None
        self.visited: list[Step] = []

    def run(self, good: str, bad: str) -> Report:
        worst = self._visit(bad)
        if not worst.symptom:
            flaky = "" if worst.obstacle else "; if the failure is flaky, try --repeat"
            raise NoAnswer(f"at --bad {self.plan.bad}, {self._describe(worst)}{flaky}")
        self.sought = worst.symptom
        self.cases = [case for case in self.cases if case.label == worst.variant]
        if self._verdict(best := self._visit(good)) != "good":
            raise NoAnswer(f"at --good {self.plan.good}, {self._describe(best)}; name a commit that passes")

        path = self.tree.path
        attempt_git(path, "bisect", "reset", "HEAD")
        git(path, "bisect", "start", "--no-checkout", bad, good, "--")
        while True:
            suspects = git(
                path, "rev-list", "--topo-order", "refs/bisect/bad", "--not", *self._marked("good")
            )
            remaining = suspects.split()
            if all(commit in self._marked("skip") for commit in remaining[1:]):
                return self._report(remaining, good, bad)
            say(f"{count(len(remaining), 'commit')} left")
            commit = git(path, "rev-parse", "BISECT_HEAD")
            if any(step.commit == commit for step in self.visited):
                raise NoAnswer(f"git bisect has no commit left to try, with {len(remaining)} still suspect")
            verdict = self._verdict(self._visit(commit))
            done = attempt_git(path, "bisect", verdict, commit)
            if done.returncode and verdict == "bad" and commit not in remaining:
                raise NoAnswer(f"the test fails at the merge base {commit[:12]}; name an ancestor as --good")

    def _marked(self, verdict: str) -> list[str]:
        return [step.commit for step in self.visited if self._verdict(step) == verdict]

    def _verdict(self, step: Step) -> str:
        if not step.symptom:
            return "skip" if step.obstacle else "good"
        sought = self.sought or step.symptom
        # A pass that fails on this very file has the bug, however its message has been worded.
        same_pass = bool(sought.pass_name) and step.symptom.pass_name == sought.pass_name
        return "bad" if self.plan.any_failure or same_pass or sought.resembles(step.symptom) else "skip"

    def _describe(self, step: Step) -> str:
        if step.symptom:
            return f"the test fails{' differently' * (self._verdict(step) == 'skip')}: {step.symptom}"
        return step.obstacle or "the test passes"

    def _visit(self, commit: str) -> Step:
        known = commit in self.journal.steps
        if not known:
            self.journal.add(self._test(commit))
        self.visited.append(step := self.journal.steps[commit])
        say(f"{commit[:12]} {self._verdict(step)}{' (from the earlier run)' * known}: {self._describe(step)}")
        return step

    def _test(self, commit: str) -> Step:
        self.tree.check_out(commit)
        log = self.folder / f"build-{commit[:12]}.log"
        if status := self.tree.build(self.plan.build, log):
            return Step(commit, obstacle=f"the build failed with status {status}; see {log}")
        place = self.tree.path / (self.subject.options.triton or "")
        try:
            find_triton(str(place))
        except BadTest:
            fix = "name its folder with --triton, relative to the worktree"
            return Step(commit, obstacle=f"the build left no `triton` package in {place}; {fix}")
        unjudged = ""
        for case in self.cases:
            result = self._repeated(case, str(place))
            if result.status == "failed":
                return Step(commit, case.label, symptoms(result)[0])
            unjudged = unjudged or why_not_judged(result)
        return Step(commit, obstacle=unjudged and f"the test cannot be judged: {unjudged}")

    def _repeated(self, case: Case, triton: str) -> Result:
        """Each repeat compiles anew, for the compiler may be what is flaky."""
        given = self.subject.options
        fresh = (*given.compiler_environment, ("TRITON_ALWAYS_COMPILE", "1"))
        options = replace(given, triton=triton, repeat=1, compiler_environment=fresh)
        result = run_isolated(case, options)
        for number in range(1, given.repeat):
            if result.exit_status:
                break
            result = run_isolated(case, replace(options, schedule=(given.schedule or 0) + number))
        return result

    def _report(self, suspects: Sequence[str], good: str, bad: str) -> Report:
        plan, subject, case, found = self.plan, self.subject, self.cases[0], len(suspects) == 1
        assert self.sought

        def title(commit: str) -> str:
            return git(self.tree.path, "log", "-1", "--no-show-signature", "--format=%s", commit, "--")

        skipped = self._marked("skip")
        listed = [f"{commit[:12]} {code(title(commit))}" for commit in suspects[:_LISTED_SUSPECTS]]
        if found:
            heading, answer = (
                f"the first bad commit is {suspects[0][:12]}",
                [f"First bad commit: {listed[0]}"],
            )
        else:
            heading = f"the first bad commit is one of {len(suspects)}"
            answer = ["Only the newest of these could be judged, and it is bad:", report.bullets(listed)]
        flags = ["--repo", plan.repository, "--good", good[:12], "--bad", bad[:12], "--build", plan.build]
        flags += ["--any-failure"] if plan.any_failure else []
        at_first = self.journal.steps[suspects[0]].symptom
        summary = [
            f"### {code(subject.path.name)}: {heading}",
            *answer,
            f"Failure there, {code(case.label)}: {code(at_first)}",
            f"Tried {count(len(self.visited), 'commit')} from {good[:12]} to {bad[:12]}, of which "
            f"{len(skipped)} had to be skipped. Each good one passed {count(subject.options.repeat, 'run')}.",
            report.commands(
                report.command(
                    "ttlit", "bisect", "commits", subject.path, *flags, *case.flags, *subject.options.flags()
                )
            ),
        ]
        facts = {
            "commit": suspects[0] if found else None,
            "subject": title(suspects[0]) if found else None,
            "suspects": list(suspects),
            "variant": case.label,
            "failure": self.sought.to_json(),
            "results": [
                {"commit": step.commit, "verdict": self._verdict(step), "reason": self._describe(step)}
                for step in self.visited
            ],
        }
        return Report(summary, facts, status=0 if found else 1)
