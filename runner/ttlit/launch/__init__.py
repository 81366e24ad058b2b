"""What to launch, and its machine form: buffers, binding and the kernel ABI."""
