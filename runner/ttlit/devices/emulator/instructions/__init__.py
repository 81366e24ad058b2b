"""One module per family of instructions, but for those of tensor cores and TMA."""
