"""What shows that the emulator is right, and that the suite can fail."""
