"""What a test may ask for. Past these, ttlit refuses before it allocates."""

from ttlit.base.errors import OverLimit

FILE_BYTES = 32 * 2**20
TENSOR_BYTES = 2 * 2**30
LAUNCH_BYTES = 8 * 2**30
HEADER_BYTES = 12 * 2**30  # of all the tensors that are alive at once
VARIANTS = 4096
GRID = (2**31 - 1, 65535, 65535)
GRID_PROGRAMS = 2**24
EXPRESSION_DEPTH = 100
EXPRESSION_STEPS = 1_000_000
SEQUENCE_ITEMS = 1_000_000
HEADER_ITEMS = 8_000_000  # of all the lists that have a name
INTEGER_BITS = 4096


def require_launchable(total_bytes: int, line: int) -> None:
    if total_bytes > LAUNCH_BYTES:
        raise OverLimit(f"the buffers are over the limit of {LAUNCH_BYTES >> 30} GiB in all", line)
