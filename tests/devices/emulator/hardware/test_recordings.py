"""The emulator gives what an H100 gave."""

from functools import cache

import pytest

from tools.evidence.hardware import families, probes_of, recording
from tools.evidence.hardware.replay import differences

recorded = cache(recording.load)


@pytest.mark.parametrize(("family", "name"), [(f, name) for f in families() for name in probes_of(f)])
def test_emulator_agrees_with_the_gpu(family, name):
    assert differences(probes_of(family)[name], recorded(family).get(name)) == []
