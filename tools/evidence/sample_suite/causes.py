"""What each failure in the samples was traced to. The labels are a model's.

A row has a pattern for "CASE: MESSAGE", then "true finding", "false alarm" or "skipped", then the cause.
"""

from __future__ import annotations

CAUSES: tuple[tuple[str, str, str], ...] = (
    (
        r"test_mma_scaled_pipelined.*race: .*tcgen05\.cp.*tcgen05\.dealloc",
        "true finding",
        "the kernel predicates an MMA and its commit, but not the copies of its scales, "
        "so the last are in flight when tensor memory is freed",
    ),
    (
        r"06-fused-attention.*bwd.*no proxy fence.*cp\.async.*tcgen05\.mma",
        "true finding",
        "Triton 3.8.0 leaves no proxy fence between a loop's `cp.async` wait and its MMA; 3.9.0 runs clean",
    ),
    (
        r"13-conv-im2col.*race: .*tcgen05\.mma.*cp\.async\.bulk",
        "true finding",
        "the convolution loads its next tiles before it waits for the MMA that reads the last",
    ),
    (
        r"luspo.*out of bounds.*`DLOSS`",
        "true finding",
        "for the `luspo` loss, the backward kernel reads a gradient of shape (B, 1) as (B, L)",
    ),
    (
        r"test_matmul.py::test_op\[\d-True-\w+-True-\w+-None-[\d-]+-(ragged|plain)-mx.*: AssertionError$",
        "true finding",
        "on sm_90, the persistent matmul gathers the rows of `x` but not their scales; mended, it passes",
    ),
    (
        r"RotaryEmbedding.__init__\(\) got an unexpected keyword",
        "skipped",
        "its reference needs an older `transformers`",
    ),
    (
        "test_accuracy_addmv.*must have the same dtype",
        "skipped",
        "its reference mixes types in `addmv`, which torch 2.13 refuses on every device",
    ),
)
