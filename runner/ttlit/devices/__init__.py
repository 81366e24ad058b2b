"""The kernel ABI, and the devices that run a launch."""
