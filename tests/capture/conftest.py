import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")


@dataclass
class Captured:
    status: int
    stdout: str
    stderr: str
    folder: Path

    @property
    def tests(self):
        return sorted(self.folder.glob("*ir"))

    @property
    def names(self):
        return [path.name for path in self.tests]

    def text(self, name):
        return next(self.folder.glob(f"{name}.*ir")).read_text()

    def prose(self, name):
        return " ".join(self.text(name).split("\n//\n")[0].replace("//", "").split())


@pytest.fixture(scope="session")
def programs():
    return PROGRAMS


@pytest.fixture(scope="session")
def capture(ttlit, tmp_path_factory):
    def run(*arguments, device="emu", folder=None, env=None):
        folder = folder or tmp_path_factory.mktemp("captured")
        paths = os.pathsep.join(map(os.path.abspath, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
        env = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPATH": paths, **(env or {})}
        done = ttlit("capture", "-o", folder, "--device", device, *arguments, cwd=PROGRAMS, env=env)
        return Captured(done.returncode, done.stdout, done.stderr, folder)

    return run


@pytest.fixture(scope="session")
def replay(ttlit, tmp_path_factory):
    """Each file's status and the kinds of its findings, such as "passed" or "failed: mismatch"."""

    def run(files, *flags, device="emu"):
        report = tmp_path_factory.mktemp("replay") / "report.json"
        done = ttlit("run", *files, "--device", device, "--json", report, *flags)
        print(done.stderr)
        verdicts = {}
        for result in json.loads(report.read_text())["results"]:
            kinds = ", ".join(dict.fromkeys(finding["kind"] for finding in result["findings"]))
            verdicts[Path(result["file"]).stem] = result["status"] + (f": {kinds}" if kinds else "")
        return verdicts

    return run


@pytest.fixture(scope="session")
def edited():
    """Copies of tests, beside their data, in which the last line that has `old` has `new`."""

    def edit(files, *replacements):
        copies = []
        for file in files:
            text = file.read_text()
            old, new = next(pair for pair in replacements if pair[0] in text)
            copies.append(file.with_name("edited") / file.name)
            copies[-1].parent.mkdir(exist_ok=True)
            copies[-1].write_text(new.join(text.rsplit(old, 1)))
            if (data := file.with_suffix(".safetensors")).exists():
                copies[-1].with_suffix(".safetensors").write_bytes(data.read_bytes())
        return copies

    return edit
