"""The entries for AMD's dialects. Importing a module registers its entries."""

from ttlit.devices.interpreter.gpu.operations.amd import buffers, registers, scheduling, tensor_mover, waits

__all__ = ["buffers", "registers", "scheduling", "tensor_mover", "waits"]
