"""The entries for the GPU's dialects. Importing a module registers its entries."""

from ttlit.devices.interpreter.gpu.operations import (
    amd,
    arefs,
    buffers,
    copies,
    launch_control,
    mbarriers,
    mma,
    partitions,
    registers,
    tensor_maps,
    views,
)

__all__ = [
    "amd",
    "arefs",
    "buffers",
    "copies",
    "launch_control",
    "mbarriers",
    "mma",
    "partitions",
    "registers",
    "tensor_maps",
    "views",
]
