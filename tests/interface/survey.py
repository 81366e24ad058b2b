"""Uses the ttlit that this Python has installed, as a user would, and notes what a user may rely on.

To record a release, run this file with that release's Python: `python survey.py > released/VERSION.json`.
"""

import argparse
import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

PROJECT = Path(__file__).with_name("project")
COMMANDS = ("run", "capture", "new", "update", "lint", "expand", "respell", "reduce")
COMMANDS += ("bisect releases", "bisect passes", "bisect commits")

# Each is some shell lines. What they leave in `out.*` is looked at, and so is the last one's exit status.
USES = {
    "version": "ttlit --version",
    "no command": "ttlit",
    "unknown command": "ttlit walk",
    "unknown flag": "ttlit run suite/right.ttir --fast",
    "missing file": "ttlit run absent.ttir",
    "passed": "ttlit run suite/right.ttir --json out.json",
    "directives": "ttlit run suite/directives.ttir --json out.json",
    "refused": "ttlit run suite/refused.ttir --json out.json",
    "compiled": "ttlit run kernel.ttir --device none --json out.json",
    "failed": "ttlit run faulty/mismatch.ttir faulty/unwritten.ttir faulty/check.ttir --json out.json",
    "bad test": "ttlit run faulty/unchecked.ttir faulty/mismatch.ttir --json out.json",
    "unsupported": "ttlit run suite/elsewhere.ttir suite/right.ttir --json out.json",
    "no GPU": "ttlit run suite/right.ttir --device cuda",
    "XFAIL is for lit": "ttlit run suite/known_bug.ttir",
    "flags between files": "ttlit run suite/right.ttir --seed 3 suite/classic.ttir -j 1 --json out.json",
    "chosen variant": "ttlit run suite/features.ttir --target sm_90 -D N=1 --json out.json",
    "tuning flags": "ttlit run suite/right.ttir --repeat 2 --timeout 60 --schedule 1 --exact-mma --no-respell"
    " --filecheck python --skip-pass tritongpu-coalesce -v",
    "emit": "ttlit run suite/right.ttir --emit ptx | grep -q st.global",
    "list passes": "ttlit run suite/right.ttir --list-passes | grep -q tritongpu-coalesce",
    "saved": "ttlit run faulty/unchecked.ttir --save out.safetensors --json out.json",
    "saved variants": "ttlit run suite/directives.ttir -D W=1 --save out.safetensors",
    "compared": "ttlit run faulty/unchecked.ttir --save run.safetensors\n"
    "ttlit run faulty/unchecked.ttir --compare run.safetensors --atol 0 --rtol 0 --ulp 1 --json out.json",
    "other inputs": "ttlit run faulty/unchecked.ttir --save run.safetensors\n"
    "ttlit run faulty/unchecked.ttir --compare run.safetensors --seed 1",
    "expand": "ttlit expand suite/refused.ttir -D T=f32 | diff -B - kernel.ttir",
    "lint": "ttlit lint suite/right.ttir",
    "lint finds": "ttlit lint faulty/unchecked.ttir",
    "new": "ttlit new kernel.ttir -o new.ttir && ttlit run new.ttir --device none",
    "respell": "ttlit respell kernel.ttir --to $TRITON | cmp - kernel.ttir",
    "capture": "ttlit capture -o captured program.py && ttlit run captured/twice.ttir --json out.json",
    "bisect passes": "ttlit bisect passes faulty/mismatch.ttir --json out.json",
    "no answer": "ttlit bisect passes suite/right.ttir --json out.json",
    "bisect releases": "ttlit bisect releases suite/right.ttir $TRITON --json out.json",
    "reduce": "ttlit reduce junk.ttir -o small.ttir --json out.json",
    "lit": "lit -j1 suite faulty -o out.lit",
    "lit passes": "lit -j1 suite/right.ttir suite/known_bug.ttir suite/elsewhere.ttir",
    "lit params": "lit -j1 suite/features.ttir suite/classic.ttir -o out.lit -Ddevice=emu -Dtarget=sm_90"
    " -Dtriton=$TRITON -Dfilecheck=python -Dseed=1 -Drepeat=2 -Dtimeout=60 -Dschedule=1 -Drespell=off"
    " -Dexact-mma=on",
    "lit cold": "lit -j1 suite/right.ttir -o out.lit --param warm=off --param device=none",
    "lit misspelt param": "lit suite/right.ttir --param devise=emu",
}
# The values of other keys may change: they are wording, or depend on the machine or on Triton.
STABLE_KEYS = {
    "format",
    "file",
    "variant",
    "status",
    "exit",
    "device",
    "elements",
    "check_lines",
    "kind",
    "line",
}
STABLE_KEYS |= {"verdict", "output", "finished"}


def flags(command):
    """Each flag that `--help` lists, with whether it takes a value, its choices and its default."""
    (script,) = entry_points(group="console_scripts", name="ttlit")
    with (
        mock.patch.object(sys, "argv", ["ttlit", *command.split(), "--help"]),
        mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help,
        contextlib.redirect_stdout(io.StringIO()),
    ):
        script.load()()
    return {
        flag: {
            "takes a value": action.nargs != 0,
            "required": action.required,
            "choices": dict.fromkeys(map(str, action.choices or ()), True),
            "default": "one for each core"
            if "-j" in action.option_strings and action.default
            else _text(action.default),
        }
        for action in print_help.call_args.args[0]._actions
        for flag in action.option_strings
        if flag not in ("-h", "--help")
    }


def _text(default):
    return f"{default:g}" if type(default) in (int, float) else str(default)


def outline(value, key=""):
    if isinstance(value, dict):
        return {name: outline(item, name) for name, item in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [outline(item) for item in value]
    return value if key in STABLE_KEYS else "present"


def saved_run(path):
    data = path.read_bytes()
    entries = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    facts = json.loads(entries.pop("__metadata__")["ttlit"])
    return {"ttlit": facts, **{name: [entry["dtype"], entry["shape"]] for name, entry in entries.items()}}


def lit_results(path):
    return {
        test["name"]: {"code": test["code"], "metrics": outline(test.get("metrics", {}))}
        for test in json.loads(path.read_text())["tests"]
    }


READERS = {
    "out.json": lambda path: outline(json.loads(path.read_text())),
    "out.safetensors": saved_run,
    "out.lit": lit_results,
}


def use(name, variables=()):
    environment = {
        **os.environ,
        **dict(variables),
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        "CUDA_VISIBLE_DEVICES": "",
        "TRITON": str(Path(find_spec("triton").origin).parents[1]),
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(PROJECT, Path(scratch, "project")))
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", USES[name]],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            timeout=600,
            check=False,
        )
        found = {file: read(folder / file) for file, read in READERS.items() if (folder / file).exists()}
    if name == "reduce":  # this is a line of the reduced file, which a better reducer moves
        found["out.json"]["failure"]["line"] = type(found["out.json"]["failure"]["line"]).__name__
    return {"exit": done.returncode, **found}


if __name__ == "__main__":
    survey = {"flags": {name: flags(name) for name in COMMANDS}, "uses": {name: use(name) for name in USES}}
    sections = [
        f"{json.dumps(title)}: {{\n"
        + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in rows.items())
        + "\n}"
        for title, rows in survey.items()
    ]
    print("{\n" + ",\n".join(sections) + "\n}")
