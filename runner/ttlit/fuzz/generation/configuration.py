"""What is generated, and how often. A value that is listed twice is picked twice as often.

A seed picks a theme, which says how the kernel starts, and turns on a random subset of the features. Leaving
most of them off lets the rest meet more often than they would if all competed (swarm testing).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ttlit.base.targets import CUDA, HIP, Target


def _anywhere(target: Target) -> bool:
    return True


def _has_tma(target: Target) -> bool:
    return target.capability >= 90


def _has_tensor_memory(target: Target) -> bool:
    return target.tensor_memory_columns > 0


def _has_tensor_cores(target: Target) -> bool:
    return target.backend == HIP or target.capability >= 80


@dataclass(frozen=True)
class Feature:
    on: float  # the share of seeds that turn it on
    used: float = 1.0  # the share of its opportunities that it then takes
    stage: str = ""  # the only one that has it
    where: Callable[[Target], bool] = _anywhere


FEATURES = {
    # Control flow
    "loops": Feature(0.45),
    "nested_loops": Feature(0.5, 0.85),
    "while_loops": Feature(0.12),
    "branches": Feature(0.3, 0.5),
    "run_time_bounds": Feature(0.8, 0.85),
    "empty_ranges": Feature(0.4, 0.5),
    "dependent_bounds": Feature(0.15, 0.5),
    "persistent_loops": Feature(0.3, 0.7),
    "shuffled_yields": Feature(0.45, 0.7),
    "carried_pointers": Feature(0.4, 0.7),
    "carried_scalars": Feature(0.3, 0.7),
    "stores_in_loops": Feature(0.4, 0.6),
    "flatten": Feature(0.65, 0.9, "ttir"),
    "loop_stages": Feature(0.5, 0.7, "ttir"),
    "unrolling": Feature(0.1, 0.5, "ttir"),
    "assumptions": Feature(0.5, 0.8),
    "calls": Feature(0.08, stage="ttir"),
    # Addresses and masks
    "index_arithmetic": Feature(0.25, 0.7),
    "negative_indices": Feature(0.3, 0.3),
    "loaded_indices": Feature(0.3, 0.3),
    "masks": Feature(0.45, 0.6),
    "tensor_others": Feature(0.7, 0.8),
    "odd_strides": Feature(0.25, 0.4),
    "wide_offsets": Feature(0.15, 0.5),
    "pointer_shuffles": Feature(0.15, 0.35),
    "pointer_range": Feature(0.85, 0.95, where=lambda target: target.backend == HIP),
    "atomics": Feature(0.15, 0.4),
    "descriptors": Feature(0.3, 0.7, "ttir"),
    "descriptor_reductions": Feature(0.3, 0.5, "ttir", _has_tma),
    "descriptor_gathers": Feature(0.3, 0.5, "ttir", _has_tensor_memory),
    # Values
    "narrow_types": Feature(0.4, 0.5),
    "wide_types": Feature(0.2, 0.4),
    "edge_values": Feature(0.3, 0.6),
    "functions": Feature(0.1),
    # Operations on whole tensors
    "reductions": Feature(0.55),
    "scans": Feature(0.35),
    "several_results": Feature(0.3, 0.5),
    "gathers": Feature(0.15),
    "histograms": Feature(0.1, stage="ttir"),
    "reshaping": Feature(0.35),
    "summed_products": Feature(0.15, stage="ttir"),
    # Products
    "dots": Feature(0.2, where=_has_tensor_cores),
    "chained_dots": Feature(0.3, 0.7),
    "several_dots": Feature(0.25, 0.8),
    "computed_operands": Feature(0.45, 0.5),
    "touched_accumulators": Feature(0.3, 0.7),
    "scaled_dots": Feature(0.2, 0.9, "ttir"),
    "batched_dots": Feature(0.06, stage="ttir"),
    "auto_warp_specialize": Feature(0.25, stage="ttir", where=_has_tma),
    # Written layouts and memories
    "linear_layouts": Feature(0.6, 0.7, "ttgir"),
    "sliced_layouts": Feature(0.3, 0.3, "ttgir"),
    "matrix_layouts": Feature(0.3, 0.5, "ttgir", _has_tensor_cores),
    "conversions": Feature(0.7, stage="ttgir"),
    "shared_memory": Feature(0.4, stage="ttgir"),
    "asynchronous_copies": Feature(0.15, stage="ttgir", where=lambda target: target.capability >= 80),
    "tensor_memory": Feature(0.2, stage="ttgir", where=_has_tensor_memory),
    # The whole compile
    "several_ctas": Feature(0.08, stage="ttir", where=lambda target: 90 <= target.capability < 120),
    "frontend_passes": Feature(0.65, stage="ttir"),
}


@dataclass(frozen=True)
class Theme:
    weight: float
    stage: str
    steps: tuple[int, int]  # the fewest and the most that follow its start
    features: tuple[str, ...] = ()  # that are always on
    warps: tuple[int, ...] = (1, 2, 4, 4, 4, 8)
    where: Callable[[Target], bool] = _anywhere


THEMES = {
    "tensors": Theme(16, "ttir", (2, 4)),
    "indices": Theme(12, "ttir", (0, 1), ("index_arithmetic", "masks"), (1, 1, 1, 2)),
    "loop_nest": Theme(17, "ttir", (0, 1), ("loops", "nested_loops")),
    "matmul": Theme(26, "ttir", (0, 2), ("dots",), (4, 4, 4, 4, 4, 8, 2), _has_tensor_cores),
    "layouts": Theme(18, "ttgir", (0, 2), where=lambda target: target.backend == CUDA),
    # AMD's lowering is not run, so written layouts can show only its crashes.
    "amd_layouts": Theme(7, "ttgir", (0, 3), where=lambda target: target.backend == HIP),
    "written_dot": Theme(4, "ttgir", (0, 2), ("dots",), (4, 4, 8), lambda target: target.capability >= 80),
    "ring": Theme(5, "ttgir", (0, 1), (), (4,), _has_tma),
    "tensor_memory": Theme(4, "ttgir", (0, 2), ("tensor_memory",), (4,), _has_tensor_memory),
}

# What may be done to the latest value: each step's weight, and the feature that it needs.
STEPS = {
    "binary": (5, ""),
    "cast": (2, ""),
    "select": (1.5, ""),
    "unary": (0.7, ""),
    "function": (3, "functions"),
    "reduce": (5, "reductions"),
    "reduce_in_loop": (1.2, "reductions"),
    "scan": (6, "scans"),
    "mix_in_vector": (2, ""),
    "gather": (4, "gathers"),
    "histogram": (4, "histograms"),
    "transpose": (3, "reshaping"),
    "reshape": (2, "reshaping"),
    "join_or_split": (3, "reshaping"),
    "summed_product": (8, "summed_products"),
    "dot": (3, "dots"),
    "loop": (4, "loops"),
    "while_loop": (3, "while_loops"),
    "branch": (4, "branches"),
    "call": (5, "calls"),
    "exchange": (3, "atomics"),
    "convert_layout": (4, "conversions"),
    "through_shared": (5, "shared_memory"),
    "copy_to_shared": (5, "asynchronous_copies"),
    "through_tensor_memory": (5, "tensor_memory"),
}

STEPS_ON_LAYOUTS = ("reduce", "reduce", "reduce", "scan", "scan", "convert_layout", "through_shared")

SIDE_BY_SIDE = (2, 3)  # cheap starts in one kernel, which then share what any compile costs
MOST_STEPS = 7  # in a kernel, with those inside loops and branches
MOST_DEPTH = 3  # of loops and branches
STORED_ON_THE_WAY = 0.3  # of the steps, since a later one can hide an error, as a maximum does
DIVISIBILITY_HINTS = 0.85  # of the arguments for which one is true

PROGRAMS = (1, 1, 1, 2, 2, 3)
STAGES = (1, 2, 2, 3, 3, 4)
CTAS = (2, 2, 2, 4)
RANKS = (1, 2, 2, 2, 2, 3)
ELEMENTS_A_THREAD = (0.125, 0.5, 1, 2, 2, 4, 4, 8)
MOST_ELEMENTS = 2048
TRIPS = (1, 2, 3, 3, 4, 5)
NESTED_TRIPS = (1, 2, 2, 3)
UNROLL_FACTORS = (2, 2, 3)
INDEX_DEPTHS = (1, 1, 1, 2, 2, 3)
RING_SLOTS = (1, 2, 2, 3)

DTYPES = ("i32", "i32", "i32", "f32", "f32", "f16")
NARROW_DTYPES = ("i8", "i8", "i16", "i1", "f16", "bf16", "fp8")
WIDE_DTYPES = ("i64", "i64", "f64")

DOT_DTYPES = ("f16", "f16", "f16", "bf16", "f32", "i8", "fp8")
DOT_ROWS = (16, 32, 64, 64, 64, 64, 64, 128)
DOT_COLUMNS = (16, 16, 32, 32, 64)
DOT_DEPTHS = (16, 32, 32, 64)
SCALED_FORMATS = ("e4m3", "e4m3", "e5m2", "e2m1", "e2m1", "bf16")
