"""A replay can fail, in each of the ways that it is meant to."""

from dataclasses import replace

import numpy as np
import pytest

from tools.evidence.hardware import probes_of, recording
from tools.evidence.hardware.replay import differences
from ttlit.launch.ptx_launch import Pointer, TensorMap


@pytest.fixture(scope="module")
def scalar():
    results = recording.load("scalar")
    return lambda name: (probes_of("scalar")[name], results[name])


def test_a_wrong_output_is_named(scalar):
    probe, result = scalar("min s32,s32")
    swapped = result.digests | {"min.s32": result.digests["min.relu.s32"]}
    assert differences(probe, replace(result, digests=swapped)) == [
        "min.s32: differs from the GPU's; record with --full to see where"
    ]


def test_a_changed_or_unrecorded_probe_does_not_pass(scalar):
    probe, _ = scalar("min s32,s32")
    _, other = scalar("max s32,s32")
    assert "has changed" in differences(probe, other)[0]
    assert "not recorded" in differences(probe, None)[0]


@pytest.mark.parametrize(
    ("exact", "found", "passes"),
    [(2.0, 2 + 2 * 2**-22, True), (2.0, 2 + 3 * 2**-22, False), (2.0, np.nan, False), (np.inf, 3e38, False)],
)
def test_approximate_results_are_held_to_the_bound(scalar, exact, found, passes):
    probe, result = scalar("ex2.approx f32")
    values = result.output("ex2.approx.f32").view(np.float32).copy()
    values[np.flatnonzero(values == exact)[0]] = found
    moved = replace(result, outputs=result.outputs | {"ex2.approx.f32": values.tobytes().hex()})
    assert (differences(probe, moved) == []) == passes


def test_a_kept_launch_survives_the_archive(tmp_path):
    tensor_map = TensorMap(Pointer(0, 16), 7, (8, 4), (32,), (4, 4), swizzle=1, nan_fill=True)
    launch = replace(probes_of("warp")["redux"].build(), parameters=(b"\1\0", Pointer(1, 4), tensor_map))
    recording.save(
        "family", {"probe": recording.Result("", "", {}, {}, recording.launch_to_json(launch))}, tmp_path
    )
    back = recording.launch_from_json(recording.load("family", tmp_path)["probe"].launch)
    assert (back.ptx, back.grid, back.parameters) == (launch.ptx, launch.grid, launch.parameters)
    for ours, theirs in zip(back.allocations, launch.allocations, strict=True):
        assert (ours.name, ours.writable, bytes(ours.data)) == (
            theirs.name,
            theirs.writable,
            bytes(theirs.data),
        )
