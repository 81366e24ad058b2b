"""Whatever is written into a header reads back with the same bits, and prose stays prose."""

from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ttlit.base.arrays import as_bits, from_tensor
from ttlit.base.dtypes import DTYPES
from ttlit.capture.compose import prose
from ttlit.capture.values import Values
from ttlit.header.comments import scan
from ttlit.header.parse import parse_test
from ttlit.header.scope import Scope
from ttlit.header.variants import list_cases
from ttlit.running.host import Host


@st.composite
def arrays(draw):
    dtype = draw(st.sampled_from(list(DTYPES.values())))
    shape = draw(st.sampled_from([(), (1,), (5,), (2, 3), (40,)]))
    count, top = int(np.prod(shape)), 256**dtype.size
    bits = st.integers(0, top - 1) | st.sampled_from([0, 1, top // 2, top - 1, top // 2 - 1])
    first, step = draw(bits), draw(st.integers(-2, 2))
    even = [(first + step * index) % top for index in range(count)]
    chosen = draw(st.just(even) | st.lists(bits, min_size=count, max_size=count))
    return np.array(chosen, f"u{dtype.size}").reshape(shape).view(dtype.to_numpy()), dtype


@given(arrays())
def test_values_read_back_exactly(tmp_path_factory, drawn):
    array, dtype = drawn
    folder, values = tmp_path_factory.getbasetemp(), Values("values.safetensors")
    expression = values.expression(array, dtype, "x")
    (folder / "values.safetensors").write_bytes(values.file_contents() or b"")
    file = parse_test(f"// TARGETS: sm_90\n// LET: x = {expression}\n", Path(folder, "values.ttir"))
    host = Host("none")
    tensor = Scope(list_cases(file, host)[0], host).lookup("x")
    assert (tensor.dtype, tuple(tensor.shape)) == (dtype.to_torch(), array.shape)
    assert np.array_equal(as_bits(from_tensor(tensor, dtype)), as_bits(array))


WORDS = [
    "RUN:",
    "END.",
    "PTX:",
    "PTX-NOT",
    "INPUT",
    "x = 1",
    "GRID :",
    "CHECK:",
    "${",
    "\\",
    "\n",
    "::",
    "ptx",
]


@given(st.lists(st.sampled_from([*WORDS, " ", " ", "w" * 100]) | st.text(max_size=3), max_size=12))
def test_prose_holds_no_directive(words):
    assert scan("".join(f"// {line}\n" for line in prose("".join(words))), Path()) == []
