"""Finds a Triton without importing it: the installed one, one in a folder, or a published release."""

from __future__ import annotations

import csv
import hashlib
import importlib.machinery
import importlib.util
import os
import re
import shutil
import stat
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from ttlit.base.errors import BadTest, CannotJudge, NotApplicable
from ttlit.base.targets import Target

OLDEST_RELEASE = (3, 3, 1)
_INSTALL_SECONDS = 60  # pip may copy a file into place after it has written the wheel's record
_RELEASE = re.compile(r"\d+\.\d+(\.\d+)?")


@dataclass(frozen=True)
class Triton:
    package: Path
    version: str
    chosen: bool  # by --triton, so that it must be put on the path

    @property
    def version_numbers(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.version)[:3]))

    def require_target(self, target: Target) -> None:
        if self.version_numbers < target.first_triton:
            fix = f"pass --triton {'.'.join(map(str, target.first_triton))} or later"
            lack = "does not know" if target.capability else "cannot compile here for"
            raise NotApplicable(f"Triton {self.version} {lack} {target}; {fix}")

    def fingerprint(self, environment: Mapping[str, str]) -> str:
        """Changes when this Triton is rebuilt or edited, or one of the tools that it is told to use."""
        paths = [value for name, value in environment.items() if "TRITON" in name]
        for folder, inner, names in os.walk(self.package, followlinks=True):
            inner[:] = set(inner) - {"__pycache__", "include", "profiler", "cupti"}
            paths += [f"{folder}/{name}" for name in names]
        stamps = []
        for path in sorted(paths):
            with suppress(OSError):
                if stat.S_ISREG((status := os.stat(path)).st_mode):
                    stamps.append((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        return hashlib.sha256(repr(stamps).encode()).hexdigest()


def is_release(package: Path, version: str) -> bool:
    """Whether a wheel of that version, from an index, put these files here and none has changed since."""
    record = package.parent / f"triton-{version}.dist-info" / "RECORD"
    try:
        installed = record.stat().st_mtime + _INSTALL_SECONDS
        for name, _, size in csv.reader(record.read_text().splitlines()):
            if size and name.startswith("triton/") and "/include/" not in name:
                status = os.stat(f"{package.parent}/{name}")
                if status.st_size != int(size) or status.st_mtime > installed:
                    return False
    except OSError:
        return False
    return not record.with_name("direct_url.json").exists()


def find_triton(choice: str | None = None) -> Triton:
    """`choice` is a release or a folder. A release that is not in the cache is installed first."""
    if choice is None:
        return _installed()
    folder = Path(choice).expanduser().absolute()
    for package in (folder / "triton", folder / "python" / "triton", folder):
        if package.name == "triton" and (package / "compiler").is_dir():
            return _describe(package, chosen=True)
    if not _RELEASE.fullmatch(choice):
        raise BadTest(
            f"--triton {choice}: give a release such as 3.7.1, or a folder with a `triton` package in it"
        )
    version = choice if choice.count(".") == 2 else f"{choice}.0"
    if tuple(map(int, version.split("."))) < OLDEST_RELEASE:
        raise BadTest(f"--triton {choice}: the oldest release that ttlit can drive is 3.3.1")
    return _describe(_release(version) / "triton", chosen=True)


def _installed() -> Triton:
    # Not the working folder: workers do not import from it.
    path = [entry for entry in sys.path if entry and entry != os.getcwd()]
    path = [*filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)), *path]
    spec = importlib.machinery.PathFinder.find_spec("triton", path)
    if not spec or not spec.origin:
        spec = importlib.util.find_spec("triton")  # an editable install has its own finder
    if not spec or not spec.origin:
        raise CannotJudge("Triton is not installed; run `pip install triton`, or pass --triton 3.9.0")
    return _describe(Path(spec.origin).absolute().parent, chosen=False)


def _describe(package: Path, *, chosen: bool) -> Triton:
    source = package / "__init__.py"
    found = source.is_file() and re.search(r"__version__\s*=\s*['\"](\d+\.\d+[^'\"]*)", source.read_text())
    if not found:
        raise BadTest(f"{package} is not a Triton package: its __init__.py has no version")
    return Triton(package, found[1], chosen)


def cache_folder() -> Path:
    return Path(os.environ.get("TTLIT_CACHE") or platformdirs.user_cache_dir("ttlit")).absolute()


def _release(version: str) -> Path:
    folder = cache_folder() / "triton" / f"{version}-{sys.implementation.cache_tag}"
    if folder.exists():
        return folder
    from filelock import FileLock

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                # Renamed when whole, so that an interrupted install is never taken for a release.
                draft = Path(f"{folder}.partial")
                shutil.rmtree(draft, ignore_errors=True)
                print(f"ttlit: installing Triton {version} into {folder}", file=sys.stderr, flush=True)
                _install(version, draft)
                draft.rename(folder)
    except OSError as error:
        raise CannotJudge(
            f"cannot install Triton {version}: {error}; set TTLIT_CACHE to a writable folder"
        ) from None
    return folder


def _install(version: str, target: Path) -> None:
    if importlib.util.find_spec("pip") or not shutil.which("uv"):
        command = [sys.executable, "-m", "pip", "install"]
    else:
        command = ["uv", "pip", "install", "--python", sys.executable]
    command += ["--quiet", "--no-deps", "--only-binary=:all:", "--target", str(target), f"triton=={version}"]
    done = subprocess.run(
        command, cwd=target.parent, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    if done.returncode:
        shutil.rmtree(target, ignore_errors=True)
        reason = "\n".join(line for line in done.stderr.splitlines() if not line.startswith("WARNING"))
        if re.search(r"from versions: \d", reason):
            raise BadTest(f"Triton {version} is not a published release for this Python\n{reason}")
        raise CannotJudge(f"cannot install Triton {version}\n{reason}")
