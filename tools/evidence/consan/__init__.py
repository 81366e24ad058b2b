"""Holds the emulator to the verdicts that Triton's tests expect of ConSan, its concurrency sanitizer."""
