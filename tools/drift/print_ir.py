"""`python -m drift.print_ir DIR [NAME...]` prints each sample's IR with the Triton on the path."""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import triton
from triton.backends.compiler import GPUTarget

from tools.drift import triton_kernels
from tools.drift.oracle import skip_cache_key, without_locations
from tools.drift.sample import Sample


def samples() -> list[Sample]:
    try:
        from tools.drift import gluon_kernels
    except ImportError:  # Gluon came with 3.4.
        return triton_kernels.SAMPLES
    return triton_kernels.SAMPLES + gluon_kernels.SAMPLES


def source_of(sample: Sample) -> Any:
    source_type = triton.compiler.ASTSource
    if sample.name.startswith("gluon"):
        from triton.experimental.gluon._runtime import GluonASTSource as source_type
    arguments = dict(zip(sample.kernel.arg_names, sample.arguments, strict=True))
    signature = {name: value if isinstance(value, str) else "constexpr" for name, value in arguments.items()}
    constants = {name: value for name, value in arguments.items() if signature[name] == "constexpr"}
    aligned = {
        (position,): [["tt.divisibility", 16]]
        for position, kind in enumerate(signature.values())
        if kind.startswith("*") or (kind == "i32" and not sample.name.startswith("gluon"))
    }
    return source_type(sample.kernel, signature, constants, aligned)


def print_and_exit(sample: Sample, target: int, folder: Path) -> NoReturn:
    """Runs in a forked child, which ends where the LLVM stage would begin."""
    backend_type = triton.backends.backends["nvidia"].compiler
    add_stages = backend_type.add_stages

    def add_printing_stages(backend: Any, stages: dict[str, Any], *rest: Any) -> None:
        add_stages(backend, stages, *rest)
        make_ttgir = stages["ttgir"]

        def print_both(module: Any, metadata: Any) -> NoReturn:
            if "ttir" in stages and not sample.name.startswith("gluon") and target == sample.targets[-1]:
                (folder / f"{sample.name}.ttir").write_text(without_locations(module))
            text = without_locations(make_ttgir(module, metadata))
            (folder / f"{sample.name}.sm_{target}.ttgir").write_text(text)
            os._exit(0)

        stages["ttgir"] = print_both

    backend_type.add_stages = add_printing_stages
    gpu = GPUTarget("cuda", target, 32)
    # Gluon in 3.4 asks the driver for the target.
    triton.runtime.driver.set_active(SimpleNamespace(get_current_target=lambda: gpu))
    try:
        triton.compile(source_of(sample), gpu, sample.options)
    except Exception as error:
        while error.__cause__:
            error = error.__cause__
        print(f"{sample.name} sm_{target}: {str(error).strip().splitlines()[-1:]}", flush=True)
    os._exit(1)


def main(folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    skip_cache_key()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache
        for sample in samples():
            for target in sample.targets if not names or sample.name in names else ():
                if (child := os.fork()) == 0:
                    print_and_exit(sample, target, folder)
                os.waitpid(child, 0)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
