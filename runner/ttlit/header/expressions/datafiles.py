"""`load(...)`: tensors from files beside the test. Neither format can hold code."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import safetensors
import torch

from ttlit.base.errors import BadTest, did_you_mean
from ttlit.header.expressions.creation import check_size


def load(test: Path, file: str, name: str | None = None) -> torch.Tensor:
    path = test.parent / file
    # The second folder is for build systems that link each file into a tree of its own.
    folders = (test.parent.resolve(), test.resolve().parent)
    if Path(file).is_absolute() or not any(path.resolve().is_relative_to(folder) for folder in folders):
        raise BadTest(f"`load` reads only the test's own folder and below; move `{file}` beside the test")
    if path.suffix not in (".safetensors", ".npy"):
        raise BadTest(f"`load` reads .safetensors and .npy files, not `{file}`")
    if not path.is_file():
        raise BadTest(f"there is no file `{file}` beside the test")
    try:
        return _from_npy(path) if path.suffix == ".npy" else _from_safetensors(path, name)
    except (OSError, ValueError, TypeError, EOFError, safetensors.SafetensorError) as error:
        raise BadTest(f"cannot read `{file}`: {error}") from None


def _from_npy(path: Path) -> torch.Tensor:
    with open(path, "rb") as file:
        np.lib.format.read_magic(file)
    mapped = np.load(path, mmap_mode="r", allow_pickle=False)
    check_size(mapped.nbytes, torch.uint8)
    return torch.from_numpy(np.array(mapped, mapped.dtype.newbyteorder("="), order="C"))


def _from_safetensors(path: Path, name: str | None) -> torch.Tensor:
    with safetensors.safe_open(path, "pt") as file:
        names = list(file.keys())
        if name is None and len(names) == 1:
            name = names[0]
        if name not in names:
            hint = did_you_mean(name, names) if name else ""
            raise BadTest(f"name one of the tensors in `{path.name}`: {', '.join(names)}{hint}")
        check_size(math.prod(file.get_slice(name).get_shape()), torch.uint8)
        loaded: torch.Tensor = file.get_tensor(name).clone()
        return loaded
