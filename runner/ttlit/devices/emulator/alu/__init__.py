"""Register-to-register instructions: arithmetic, logic, comparisons and conversions."""

# Each family enters its forms into the table when it is imported.
from ttlit.devices.emulator.alu import approximate, bits, comparison, conversion, floating, integer  # noqa: F401
from ttlit.devices.emulator.alu.forms import Operation, decode

__all__ = ["Operation", "decode"]
