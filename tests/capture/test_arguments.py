"""How arguments and memory are written into a header. programs/arguments.py has the launches."""

import re

import pytest


@pytest.fixture(scope="module", params=["emu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def captured(capture, device):
    return capture("--expect", "observed", "arguments.py", device=device)


def roles(text):
    return {name: role for role, name in re.findall(r"^// (INPUT|OUTPUT|SCRATCH): (\w+)", text, re.M)}


def test_every_launch_replays(captured, replay, device):
    assert (captured.status, len(captured.tests)) == (0, 12), captured.stderr
    assert set(replay(captured.tests, device=device).values()) == {"passed"}


def test_every_test_fails_without_its_stores(captured, replay, tmp_path):
    for file in captured.folder.glob("*.*"):
        content = re.sub(rb"(?m)^ *tt\.(descriptor_store|store) %.*\n", b"", file.read_bytes())
        (tmp_path / file.name).write_bytes(content if file.suffix == ".ttir" else file.read_bytes())
    verdicts = replay(sorted(tmp_path.glob("*.ttir")))
    assert verdicts.pop("tickets") == "passed"  # what it stores is SCRATCH
    assert verdicts["stale"] == "failed: unwritten"
    assert set(verdicts.values()) == {"failed: unwritten", "failed: mismatch"}


def test_tuples_are_flattened_and_constants_are_only_named(captured):
    assert list(roles(captured.text("nested"))) == (
        ["pairs_0_data", "pairs_0_scale", "pairs_1_0", "pairs_1_1", "out", "f32_"]
    )
    assert "missing=None, one=1, N=64" in captured.prose("nested")


def test_strides_and_offsets_are_kept(captured):
    text = captured.text("strided")
    assert 'INPUT: x = load("strided.safetensors", "x").T\n' in text
    assert "OUTPUT: y = y_storage.as_strided((8, 16), (40, 2), 43)\n" in text


def test_aliases_share_a_storage_and_regular_data_is_inline(captured):
    text = captured.text("in_place")
    assert "LET: x_storage = arange(64, dtype=i32)\n" in text
    assert text.count("= x_storage.as_strided((64,), (1,), 0)\n") == 2
    assert not (captured.folder / "in_place.safetensors").exists()


def test_outputs_are_what_the_kernel_can_write(captured):
    assert roles(captured.text("roundabout")) == {
        **dict.fromkeys(["source", "unused", "turns"], "INPUT"),
        **dict.fromkeys(["first", "second", "never"], "OUTPUT"),
    }
    assert roles(captured.text("scattered")) == {"x": "INPUT", "places": "INPUT", "y": "OUTPUT"}
    assert roles(captured.text("device_descriptor")) == {"x": "INPUT", "y": "OUTPUT"}


def test_only_what_was_written_is_expected(captured):
    assert "EXPECT: y[:100] == y_observed\n" in captured.text("stale")
    assert "EXPECT: y[:8] == y_observed\n" in captured.text("past_its_slice")
    assert "EXPECT: y[y_written == 1] == y_observed\n" in captured.text("scattered")


def test_what_depends_on_the_order_of_atomics_is_not_checked(captured):
    assert roles(captured.text("tickets")) == {"counter": "OUTPUT", "order": "SCRATCH"}
    assert "Nothing checks `order`" in captured.prose("tickets")


def test_the_programs_words_stay_text(captured, ttlit):
    assert captured.text("nested").count("RUN:") == 1
    assert captured.stdout.count("BACKEND. XFAIL: ${x}") == 32  # once for each thread of one launch
    assert (
        "BACKEND. XFAIL: ${x}" in ttlit("run", captured.folder / "talkative.ttir", "--device", "emu").stderr
    )


def test_a_table_of_pointers_runs_but_makes_no_test(captured):
    assert captured.status == 0
    assert "left out 1 launch of pointer_table, because it follows addresses" in captured.stderr
