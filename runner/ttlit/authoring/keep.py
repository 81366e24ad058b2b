"""`ttlit run --dump`: all that a variant's compile and launch made, in a folder of its own."""

from __future__ import annotations

import hashlib
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ttlit.base.errors import BadTest
from ttlit.base.files import write_atomically
from ttlit.compiler.model import SOURCE_STEM, PassRun
from ttlit.running.result import Result

if TYPE_CHECKING:
    from ttlit.base.arrays import Array

_OWN_FILES = re.compile(
    rf"{SOURCE_STEM}\.(ttir|ttgir|glir|llir|ptx|sass|cubin|amdgcn|mlir)|(actual|expected|probes)\.safetensors"
    r"|passes/\d{3,}-.*\.mlir|compiler\.log|report\.txt"
)


def dump(result: Result, root: Path, tests: Sequence[Path], probed: Mapping[str, Array]) -> Path:
    """`tests` are all the files of this run, so that two of one name get a folder each."""
    path = Path(result.file)
    namesakes = [test for test in dict.fromkeys(tests) if test.stem == path.stem]
    number = f"-{namesakes.index(path) + 1}" if len(namesakes) > 1 else ""
    folder = root / f"{path.stem}{number}.{_plain(result.variant)}"
    if any(test.resolve().is_relative_to(folder.resolve()) for test in tests):
        raise BadTest(f"--dump would overwrite a test in {folder}; name another folder")
    _clear(folder)

    kernel, diagnosis, passes = result.kernel, result.diagnosis, result.passes
    files: dict[str, str | bytes] = {"report.txt": result.render() + "\n", **_pass_files(passes)}
    files["compiler.log"] = kernel.log if kernel else diagnosis.log if diagnosis else ""
    if kernel:
        files |= {f"{SOURCE_STEM}.{stage}": text for stage, text in kernel.stages.items()}
        files |= {f"{SOURCE_STEM}.cubin": kernel.cubin} if kernel.cubin else {}
    elif diagnosis and passes:
        files[f"{SOURCE_STEM}{path.suffix}"] = passes[0].ir_before
        if diagnosis.stage not in ("ttir", "ttgir"):
            files |= {f"{SOURCE_STEM}.ttgir": run.ir_after for run in passes if run.stage == "ttgir"}
    for name, content in files.items():
        write_atomically(folder / name, content)
    _write_buffers(result, probed, folder)
    return folder


def _plain(text: str) -> str:
    plain = re.sub(r"[^\w=,.+-]", "_", text, flags=re.A)[:80]
    return plain if plain == text else f"{plain}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def _clear(folder: Path) -> None:
    """An earlier dump's files would be taken for this one's. Any others are the user's."""
    try:
        for path in (*folder.glob("*"), *folder.glob("passes/*")):
            if _OWN_FILES.fullmatch(path.relative_to(folder).as_posix()):
                os.unlink(path)
    except OSError as error:
        raise BadTest(f"cannot write in {folder}: {error.strerror}") from None


def _pass_files(passes: Sequence[PassRun]) -> dict[str, str]:
    files = {"passes/000-input.mlir": passes[0].ir_before} if passes else {}
    for number, run in enumerate(passes, 1):
        ending = ".skipped" if run.skipped else "" if run.ir_after else ".failed-on"
        files[f"passes/{number:03}-{_plain(run.name)}{ending}.mlir"] = run.ir_after or run.ir_before
    return files


def _write_buffers(result: Result, probed: Mapping[str, Array], folder: Path) -> None:
    expected = result.expected or {}
    subjects = Counter(key.partition(":")[2] for key in expected)
    # A reference goes by its subject, like the buffer. Its line is kept only to tell two apart.
    references = {
        subject if subjects[subject := key.partition(":")[2]] == 1 else key: array
        for key, array in expected.items()
    }
    for name, arrays in (("actual", result.buffers), ("expected", references), ("probes", probed)):
        if arrays:
            from ttlit.verdict import saved

            saved.write(folder / f"{name}.safetensors", {result.variant: arrays})
