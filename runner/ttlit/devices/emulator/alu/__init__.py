"""Register-to-register instructions: arithmetic, logic, comparisons and conversions."""

# Each family enters its forms into the table when it is imported.
from ttlit.devices.emulator.alu import approximate, bits, comparison, conversion, floating, integer  # noqa: F401
from ttlit.devices.emulator.alu.forms import decode
from ttlit.devices.emulator.alu.operation import Operation

__all__ = ["Operation", "decode"]
