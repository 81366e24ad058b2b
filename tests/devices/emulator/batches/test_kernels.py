"""Whole kernels run in batches to their end, and give the bytes that one CTA at a time gives."""

import pytest

from devices.emulator.batches import programs
from devices.emulator.batches.twice import twice
from tools.evidence.census.build import compile_specimen, make_launch
from ttlit.launch.abi import lower


def launch_of(name, target):
    specimen = getattr(programs, name)(12)
    return lower(make_launch(specimen, compile_specimen(specimen, target))[0])


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("ragged_sums", 90),
        ("scatter", 90),
        ("functions", 90),
        ("row_statistics", 100),
        ("cross_entropy", 90),
        ("split_products", 80),
        ("own_descriptors", 90),
        ("look_up", 90),
        ("persistent", 100),
        ("pairs", 90),
        ("causal_attention", 90),
        ("causal_attention", 100),
    ],
)
def test_kernel(name, target):
    run = twice(launch_of(name, target), width=6)
    assert run.in_batches and run.failure is None


def test_exact_rounding():
    assert twice(launch_of("causal_attention", 90), exact_mma=True).in_batches
