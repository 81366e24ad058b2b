"""Suites in a user's own folder, and a way to run the real lit on them."""

import json
import os
import shutil
import subprocess

from samples import REPOSITORY, write

RUN = "RUN: ttlit run %s"
PIPE = "RUN: ttlit run %s --emit ptx | FileCheck %s"


def make_suite(folder, files):
    folder.mkdir(exist_ok=True)
    shutil.copy(REPOSITORY / "lit.cfg.py", folder)
    for name, text in files.items():
        write(folder, text, f"{name}.ttir")
    return folder


def lit(folder, *flags, device="emu", path=".", env=None):
    report = folder / "report.json"
    command = ["lit", "-j2", "-a", "--param", f"device={device}", "-o", str(report), *flags, path]
    env = {**os.environ, **(env or {})}
    done = subprocess.run(
        command,
        env=env,
        errors="replace",
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert report.exists(), done.stdout + done.stderr
    done.tests = {test["name"].split(" :: ")[1]: test for test in json.loads(report.read_text())["tests"]}
    done.codes = {name: test["code"] for name, test in done.tests.items()}
    return done
