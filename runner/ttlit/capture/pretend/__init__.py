"""Makes Triton and torch act as if the emulator were a GPU, so that GPU programs run unchanged."""
