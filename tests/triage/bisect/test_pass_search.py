"""The search alone, on made-up pipelines whose answer is known."""

from hypothesis import given
from hypothesis import strategies as st

from ttlit.compiler.model import Diagnosis, PassRun
from ttlit.running.result import Result
from ttlit.triage.bisect.pass_search import PassSearch
from ttlit.triage.probe import Observation


@st.composite
def pipelines(draw):
    """Each pass's role, the buggy one if any, and guards that have work only after an optional pass."""
    roles = draw(st.lists(st.sampled_from(["optional", "required", "idle"]), min_size=1, max_size=14))
    optional = [n for n, role in enumerate(roles) if role == "optional"]
    guards = {
        n: draw(st.sampled_from(earlier))
        for n, role in enumerate(roles)
        if role == "idle" and (earlier := [m for m in optional if m < n]) and draw(st.booleans())
    }
    return roles, draw(st.sampled_from([None, *optional])), guards, draw(st.integers(0, len(roles)))


@given(pipelines())
def test_the_first_failing_pass_is_found_whatever_must_run(pipeline):
    roles, culprit, guards, lowering = pipeline

    def observe(skipped):
        on = {n for n in range(len(roles)) if f"p{n}#1" not in skipped}
        needed = {n for n, role in enumerate(roles) if role == "required" or guards.get(n) in on}
        passes = tuple(
            PassRun(
                "llir" if n >= lowering else "ttgir",
                f"p{n}",
                1,
                n not in on,
                "before",
                "after" if n in on and (role == "optional" or n in needed) else "before",
            )
            for n, role in enumerate(roles)
        )
        verdict = "different" if needed - on else "bad" if culprit is None or culprit in on else "good"
        return Observation(verdict, Result("", diagnosis=Diagnosis("", "", "", "", passes=passes)))

    search = PassSearch(observe([]), observe)
    assert search.all_off().verdict == ("bad" if culprit is None else "good")
    assert {f"p{n}#1" for n, role in enumerate(roles) if role == "required"} <= search.required
    assert not search.required & {f"p{n}#1" for n, role in enumerate(roles) if role == "optional"}
    if culprit is not None:
        assert search.first_to_fail().name == f"p{culprit}"
