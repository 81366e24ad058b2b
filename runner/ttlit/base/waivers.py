"""The names that `ALLOW` takes."""

from ttlit.base.errors import Kind

# The emulator's checks that can be waived: execution can go on after each of them.
WAIVABLE: tuple[Kind, ...] = ("race", "uninitialized", "out of bounds", "misaligned", "leak")
