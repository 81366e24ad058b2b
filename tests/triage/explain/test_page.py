"""The page of `--html`, as a browser builds it."""

import os
import re
import shutil
import subprocess

import pytest

from explaining import RING_FLAGS, explained, line_of, mistaken_ring
from planted import FLIP, WRONG_XOR, plant
from samples import write

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


def rendered(page):
    flags = [f"--{flag}" for flag in (*QUIET.split(), "disable-sync", "dump-dom")]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [CHROMIUM, *flags, f"--user-data-dir={page.parent / 'profile'}", page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


def test_wrong_elements_their_threads_and_their_code(ttlit, tmp_path):
    markup = "<img src=x onerror=document.write(6*7)>"
    path = write(
        tmp_path, FLIP.replace("%five : !ints", f"%five : !ints  // </mark></pre>{markup}"), f"{markup}.ttir"
    )
    flags = ("--triton", plant(tmp_path / "build", WRONG_XOR), "--device", "emu", "--html", "page.html")
    explained(ttlit, tmp_path, path, *flags)
    dom = rendered(tmp_path / "page.html")
    heat = re.search(r'<svg id="heat".*?</svg>', dom)[0]
    assert re.findall(r'class="(\w+)"', heat) == ["right" if x | 5 == x ^ 5 else "wrong" for x in range(512)]
    assert "[511]: 511, expected 506; thread 127" in heat
    assert re.search(r"<mark>.*arith.xori.*&lt;img src=x.*</mark>", dom)
    assert re.search(r'<pre id="ptx">or.b32', dom)
    assert not re.search(r"<(img|script|link)|https?:", dom)


def test_the_timeline_marks_the_hazard(ttlit, tmp_path):
    path = mistaken_ring(tmp_path, "ttng.arrive_barrier %free, 1 : !barrier", "")
    explained(ttlit, tmp_path, path, *RING_FLAGS, "--device", "emu", "--html", "page.html")
    dom = rendered(tmp_path / "page.html")
    assert re.findall(r"<th>(\w+)</th>", dom) == ["default", "partition0"]
    (hazard,) = re.findall(r'<td class="hazard">(.*?)</td>', dom)
    assert hazard == f"{line_of(path, 'wait_barrier %free')}: wait_barrier %frees[0] (%n = 2) \u2190 deadlock"
