"""Random valid kernels, on which the emulator is compared with a GPU. See docs/evidence.md."""
