"""Register-to-register instructions: arithmetic, logic, comparisons and conversions."""

# Each family enters its forms into the table when it is imported.
from . import approximate, bits, comparison, conversion, floating, integer  # noqa: F401
from .forms import decode
from .operation import Operation

__all__ = ["Operation", "decode"]
