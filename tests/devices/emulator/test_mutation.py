"""The tool that drops each synchronizing instruction in turn."""

from collections import Counter

from devices.emulator.snippets import launch_of, line_of
from tools.evidence import mutate_ptx

CODE = """
    cp.async.ca.shared.global [%my_smem], [%my_in], 4;
    cp.async.commit_group;                 // #commit
    cp.async.wait_group 0;                 // #wait
    bar.sync 0;                            // #needed
    ld.shared.b32 %r1, [%mirror_smem];
    bar.sync 0;                            // #spare
    @!%cta0 bar.sync 0;                    // #dead
    st.global.b32 [%my_out], %r1;
"""


def test_each_outcome_and_the_table():
    found = {mutant.dropped.line: mutant for mutant in mutate_ptx.mutants(launch_of(CODE))}
    outcomes = {
        "commit": "caught",
        "wait": "caught",
        "needed": "caught",
        "spare": "survived",
        "dead": "never runs",
    }
    assert {line: each.outcome for line, each in found.items()} == {
        line_of(CODE, mark): outcome for mark, outcome in outcomes.items()
    }
    barriers = Counter(each.outcome for each in found.values() if each.kind == "barrier")
    assert "| barrier | 2 | 1 | 50% | 0 | 1 |" in mutate_ptx.table({"barrier": barriers})


def test_a_change_in_the_numbers_that_no_check_explains_is_missed():
    code = """
        @%warp1 atom.global.exch.b32 %r1, [%out], 1;
        bar.sync 0;
        @%warp0 atom.global.exch.b32 %r1, [%out], 2;
    """
    outcomes = [mutant.outcome for mutant in mutate_ptx.mutants(launch_of(code, out=[0]))]
    assert outcomes == ["missed"]
    assert "| barrier | 1 | 0 | 0% | 1 | 0 |" in mutate_ptx.table({"barrier": Counter(outcomes)})
