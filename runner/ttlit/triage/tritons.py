"""Which Tritons a list of releases, ranges and folders names."""

from __future__ import annotations

import importlib.metadata
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ttlit.base.errors import BadTest, Problem
from ttlit.compiler.releases import OLDEST_RELEASE, find_triton

Version = tuple[int, ...]

# The last patch of each minor release. A later minor release is taken at its first.
_LAST_PATCH = {3: 1, 4: 0, 5: 1, 6: 0, 7: 1, 8: 0, 9: 0}
_RELEASE = r"\d{1,3}\.\d{1,3}(?:\.\d{1,3})?"


def is_release(text: str) -> bool:
    return bool(re.fullmatch(_RELEASE, text)) and not (Path(text) / "triton").is_dir()


def version_of(text: str) -> Version:
    return (*map(int, text.split(".")), 0)[:3]


def installed_release() -> str | None:
    """The installed Triton's version, if it is a published wheel and not a build of the user's."""
    with suppress(Problem, importlib.metadata.PackageNotFoundError):
        wheel, triton = importlib.metadata.distribution("triton"), find_triton()
        is_that_wheel = Path(str(wheel.locate_file("triton"))).resolve() == triton.package.resolve()
        if is_that_wheel and is_release(wheel.version) and not wheel.read_text("direct_url.json"):
            return wheel.version
    return None


def choice_for(name: str) -> str | None:
    """The value for `Options.triton`. The installed release needs no second copy."""
    return None if name == installed_release() else name


def releases_between(first: str = "", last: str = "") -> list[str]:
    known = [(3, minor, patch) for minor, patch in _LAST_PATCH.items()]
    newest = max(known[-1], version_of(installed_release() or "0.0"))
    low, high = version_of(first) if first else OLDEST_RELEASE, version_of(last) if last else newest
    if low > high:
        raise BadTest(f"the range {first}..{last} is empty; put the older release first")
    if low < OLDEST_RELEASE:
        raise BadTest(f"the oldest release that ttlit can drive is {_text(OLDEST_RELEASE)}, not {first}")
    later = [(3, minor, 0) for minor in range(known[-1][1] + 1, high[1]) if high[0] == 3]
    return [_text(version) for version in sorted({low, high, *known, *later}) if low <= version <= high]


def expand(words: Sequence[str]) -> list[str]:
    """Releases alone are put in order. Among folders, the order is the user's."""
    names = []
    for word in words or [".."]:
        span = re.fullmatch(rf"({_RELEASE})?\.\.({_RELEASE})?", word)
        if span and not (words and (Path(word) / "triton").is_dir()):
            names += releases_between(span[1] or "", span[2] or "")
        elif is_release(word):
            names += releases_between(word, word)
        elif Path(word).expanduser().is_dir():
            find_triton(word)
            names.append(word)
        else:
            raise BadTest(
                f"`{word}` is not a release such as 3.7.1, a range such as 3.4.0..3.9.0, or a folder"
            )
    names = list(dict.fromkeys(names))
    return sorted(names, key=version_of) if all(map(is_release, names)) else names


def _text(version: Version) -> str:
    return ".".join(map(str, version))
