"""With `interpreted(...)` in place of its reference, each miscompile is found on exactly its bad releases."""

import pytest

from samples import SEEN_WITH_NO_GPU
from tools.evidence.corpus import interpreted, on_its_device
from ttlit.header.parse import read_test
from ttlit.header.variants import list_cases
from ttlit.running.options import Options
from ttlit.running.run import host_for, run_case

RELEASES = ("3.6.0", "3.7.1", "3.8.0", "3.9.0")
WRONG_NUMBERS = [path for path in SEEN_WITH_NO_GPU if "FAILS-WITH: mismatch" in path.read_text()]


@pytest.mark.releases
@pytest.mark.parametrize("path", WRONG_NUMBERS, ids=lambda path: path.stem)
def test_it_agrees_with_the_reference_on_each_release(path):
    bad = []
    for release in RELEASES:
        options = Options(device="emu", triton=release)
        case = list_cases(read_test(path), host_for(options))[0]
        options = on_its_device(options, case)
        by_torch, by_interpreter = (run_case(each, options) for each in (case, interpreted(case)))
        assert (by_interpreter.status, by_interpreter.kinds) == (by_torch.status, by_torch.kinds), release
        assert not by_interpreter.undetermined
        bad += by_interpreter.kinds
    assert "mismatch" in bad
