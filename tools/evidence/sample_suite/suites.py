"""The outside suites. Paths start in the folder that holds their checkouts."""

from __future__ import annotations

from dataclasses import dataclass, field

_TRITON = "triton-3.8/python"


@dataclass(frozen=True)
class Suite:
    folder: str
    arguments: str  # for pytest
    triton: str
    target: str = "sm_90"
    environment: dict[str, str] = field(default_factory=dict)


SUITES = {
    # The first is a copy of `test_core.py` that does not import `float2`, which the 3.8.0 wheel lacks.
    "gluon": Suite(
        f"{_TRITON}/test",
        "gluon/test_core_without.py gluon/test_lowerings.py -k not(float2)",
        "3.8.0",
        "sm_100",
    ),
    "warp-specialization": Suite(
        f"{_TRITON}/test", "unit/language/test_warp_specialization.py", "3.8.0", "sm_100"
    ),
    # The other tutorials are scripts, with no cases.
    "tutorials": Suite(
        f"{_TRITON}/tutorials", "-o python_files=[01]?-*.py gluon 06-fused-attention.py", "3.8.0", "sm_100"
    ),
    "triton_kernels": Suite(f"{_TRITON}/triton_kernels", "tests --ignore tests/test_roofline.py", "3.8.0"),
    "liger": Suite("liger", "test/transformers test/chunked_loss", "3.9.0"),
    "fla": Suite("fla", "tests/ops tests/modules", "3.7.1"),
    # In its `utils/libentry.py`, each `minor_version <= 5` must be `<= 6`, or launches lack constexprs.
    "flaggems": Suite("flaggems", "tests", "3.6.0", environment={"GEMS_VENDOR": "nvidia"}),
}
