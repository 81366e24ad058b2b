import json
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import pytest

from planted import FLIP, WRONG_XOR, plant
from samples import REPOSITORY

# Only a scan shuffles upwards.
WRONG_SCANS = "ptx.replace('shfl.sync.up', 'shfl.sync.down')"
KERNELS = ("--first", 74, "--releases", "none")  # of the next five, most have a scan, and none a real bug


@pytest.fixture(scope="module")
def buggy(tmp_path_factory):
    return plant(tmp_path_factory.mktemp("buggy"), WRONG_SCANS)


@pytest.fixture(scope="module")
def fuzz(ttlit):
    def run(folder, *flags):
        (report := folder.with_suffix(".json")).unlink(missing_ok=True)
        done = ttlit("fuzz", "-o", folder, "--json", report, "--device", "emu", *flags)
        done.report = json.loads(report.read_text()) if report.exists() else None
        done.tests = sorted(path.name for path in folder.glob("*.tt*ir"))
        return done

    return run


@pytest.fixture(scope="module")
def found(fuzz, buggy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("campaign") / "found"
    done = fuzz(folder, *KERNELS, "--count", 5, "--triton", buggy, "--releases", "3.9.0", "-j2")
    done.folder = folder
    return done


def test_a_planted_bug_gives_one_reduced_test_that_names_it(found, ttlit, buggy):
    assert found.returncode == 1, found.stderr
    (finding,) = found.report["findings"]
    assert (found.report["tried"], found.report["judged"]) == (5, 5)
    assert (finding["operation"], finding["kind"], finding["count"] > 1) == ("tt.scan", "mismatch", True)
    path = Path(finding["file"])
    assert [path.name] == found.tests
    text = path.read_text()
    assert "`tt.scan` gives wrong numbers" in text
    assert "// XFAIL: *\n// FAILS-WITH: mismatch\n" in text
    assert text.count(" = tt.") + text.count(" = arith.") <= 12
    assert "| 3.9.0  | passes |" in path.with_suffix(".md").read_text()
    program = ("capture", "-o", path.parent.parent / "captured", "--device", "emu", path.with_suffix(".py"))
    assert [ttlit(*program[:1], *flags, *program[1:]).returncode for flags in (("--triton", buggy), ())] == [
        1,
        0,
    ]
    assert [ttlit("run", path, *flags).returncode for flags in (("--triton", buggy), ())] == [1, 0]


def test_a_finding_is_an_expected_failure_under_lit(found, buggy, tmp_path):
    (tmp_path / "lit.cfg.py").write_text((REPOSITORY / "lit.cfg.py").read_text())
    (tmp_path / found.tests[0]).write_text((found.folder / found.tests[0]).read_text())
    done = subprocess.run(["lit", tmp_path, f"-Dtriton={buggy}"], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.count("XFAIL: ")) == (0, 1), done.stdout


@pytest.mark.parametrize("flag", [("--known",), ()], ids=["known", "corpus"])
def test_a_marked_bug_is_counted_and_not_filed(fuzz, found, buggy, tmp_path, flag):
    done = fuzz(tmp_path / "out", *KERNELS, "--count", 2, "--triton", buggy, *flag, found.folder)
    assert (done.returncode, done.report["findings"], done.tests) == (0, [], [])
    assert [Path(each["file"]).name for each in done.report["known"]] == found.tests


def test_shards_merge_to_what_one_run_finds(fuzz, found, buggy, ttlit, tmp_path):
    shards = [tmp_path / "one", tmp_path / "two"]
    for number, shard in enumerate(shards, 1):
        fuzz(shard, *KERNELS, "--count", 5, "--triton", buggy, "--shard", f"{number}/2", "-j1")
    for _ in range(2):
        merged = fuzz(tmp_path / "all", "--merge", *shards)
        assert (merged.returncode, merged.report["outcomes"]) == (1, found.report["outcomes"])
        assert [each["count"] for each in merged.report["findings"]] == [found.report["findings"][0]["count"]]
        assert len(merged.tests) == 1
    assert ttlit("run", tmp_path / "all" / merged.tests[0], "--triton", buggy).returncode == 1


def test_ctrl_c_keeps_what_was_found_and_the_same_command_goes_on(fuzz, found, buggy, ttlit, tmp_path):
    flags = [*KERNELS, "--count", 5, "--triton", buggy, "-j1"]
    command = ["ttlit", "fuzz", "-o", tmp_path / "out", "--device", "emu", *flags]
    listening = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job inherits deafness
    with subprocess.Popen(
        list(map(str, command)), stderr=subprocess.PIPE, text=True, preexec_fn=listening
    ) as running:
        assert any(line.startswith("reducing: ") for line in running.stderr)
        time.sleep(0.5)
        running.send_signal(signal.SIGINT)
        said = running.stderr.read()
    assert ("the same command goes on" in said, "Traceback" in said) == (True, False), said
    kept = list((tmp_path / "out").rglob("*.tt*ir"))
    assert {ttlit("run", path, "--triton", buggy).returncode for path in kept} == {1}

    done = fuzz(tmp_path / "out", *flags)
    assert (done.report["outcomes"], len(done.tests)) == (found.report["outcomes"], 1)
    text = (tmp_path / "out" / done.tests[0]).read_text()
    assert text.partition("\n\n")[2] == (found.folder / found.tests[0]).read_text().partition("\n\n")[2]
    assert not (tmp_path / "out" / "unsorted").exists()


def test_a_finding_that_no_longer_fails_hides_no_other_in_its_place(fuzz, found, buggy, ttlit, tmp_path):
    fuzz(folder := tmp_path / "out", "--merge", found.folder)
    (folder / found.tests[0]).write_text(FLIP)
    done = fuzz(folder, *KERNELS, "--count", 1, "--triton", buggy, "--first", 78)
    (finding,) = done.report["findings"]
    assert (len(done.tests), ttlit("run", finding["file"], "--triton", buggy).returncode) == (2, 1)


def test_a_sound_triton_gives_no_finding(fuzz, tmp_path):
    done = fuzz(tmp_path / "out", *KERNELS, "--count", 5)
    assert (done.returncode, done.report["outcomes"], done.tests) == (0, {"passed": 5}, [])


def test_mutants_of_a_corpus_meet_a_bug_that_the_corpus_misses(fuzz, ttlit, tmp_path):
    (tmp_path / "flip.ttir").write_text(FLIP.replace("@flip", "@mine"))
    odd = plant(tmp_path / "odd", f"{WRONG_XOR} if 'mine' in ptx and '.reqntid 128' not in ptx else ptx")
    assert ttlit("run", tmp_path / "flip.ttir", "--triton", odd).returncode == 0
    done = fuzz(tmp_path / "out", tmp_path / "flip.ttir", *KERNELS, "--count", 5, "--triton", odd)
    assert [each["operation"] for each in done.report["findings"]] == ["arith.xori"]


@pytest.mark.gpu
def test_what_fails_only_on_the_card_is_blamed_on_ptxas(ttlit, tmp_path):
    from triton.backends.nvidia.compiler import get_ptxas

    wrapper = tmp_path / "ptxas"
    edit = 'for each; do case $each in *.ptx) sed -i s/shfl.sync.up/shfl.sync.down/ "$each";; esac; done'
    wrapper.write_text(f'#!/bin/sh\n{edit}\nexec {get_ptxas(90).path} "$@"\n')
    wrapper.chmod(0o755)
    variables = dict.fromkeys(("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH"), str(wrapper))
    done = ttlit("fuzz", "-o", tmp_path / "out", *KERNELS, "--count", 2, env=variables)
    assert done.returncode == 1, done.stderr
    blamed = [
        path.read_text() for path in (tmp_path / "out").glob("*.tt*ir") if "`ptxas`" in path.read_text()
    ]
    assert ["// REQUIRES: cuda" in text for text in blamed] == [True], done.stdout


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--shard", "3/2"), "write `2/8`"),
        (("--count", 1, "--seconds", 1), "not allowed with"),
        (("--releases", "new"), "is not a release"),
        (("--merge", "."), "has no campaign.json"),
        (("--count", 1, "bad.ttir"), "bad.ttir:2: "),
        (("--count", 1, "absent"), "absent"),
    ],
)
def test_bad_input(ttlit, tmp_path, flags, words):
    (tmp_path / "bad.ttir").write_text(FLIP.replace("sm_90", "sm_9"))
    done = ttlit("fuzz", "-o", "out", *flags, cwd=tmp_path)
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (2, True, False), (
        done.stderr
    )


@pytest.mark.parametrize("text", ["{", "[]", '{"format": 1, "runs": 3}', '{"format": 2}'])
def test_a_damaged_state_is_left_as_it_is(ttlit, tmp_path, text):
    (tmp_path / "campaign.json").write_text(text)
    done = ttlit("fuzz", "-o", tmp_path, "--count", 1)
    assert (done.returncode, (tmp_path / "campaign.json").read_text()) == (2, text), done.stderr
