"""Device printf, held to the C library's, and atomics that collide."""

import ctypes
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devices.emulator.snippets import launch_of, run
from ttlit.devices.device import Conditions
from ttlit.devices.emulator import emulate


def variable(name, data):
    return f".global .align 8 .b8 {name}[{len(data) + 1}] = {{{', '.join(map(str, data))}}};\n"


def printed(text, stores, threads="%first"):
    module = ".extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 a);\n"
    code = f"""
        .local .align 8 .b8 arguments[64]; .param .b64 f; .param .b64 a; .param .b32 r;
        {stores}
        cvta.global.u64 %rd1, text; st.param.b64 [f], %rd1;
        cvta.local.u64 %rd1, arguments; st.param.b64 [a], %rd1;
        @{threads} call (r), vprintf, (f, a);
    """
    module += variable("text", text.encode()) + variable("word", b"word")
    return emulate(launch_of(code, module=module), Conditions()).printed


FLAGS = st.sampled_from(["", "5", "-7", "08", "+", "+06"])
FIELDS = st.one_of(
    st.tuples(
        FLAGS, st.sampled_from(["d", "i", "hd", "hhd"]), st.integers(-(2**31), 2**31 - 1).map(ctypes.c_int)
    ),
    st.tuples(
        st.sampled_from(["", "08"]), st.sampled_from("uxXo"), st.integers(0, 2**32 - 1).map(ctypes.c_uint)
    ),
    st.tuples(FLAGS, st.just("lli"), st.integers(-(2**63), 2**63 - 1).map(ctypes.c_longlong)),
    st.tuples(
        st.just("016"), st.sampled_from(["llx", "llu"]), st.integers(0, 2**64 - 1).map(ctypes.c_ulonglong)
    ),
    st.tuples(
        st.sampled_from(["", "9.2", "+"]),
        st.sampled_from("feEg"),
        st.floats(allow_nan=False, width=32).map(ctypes.c_double),
    ),
)


@settings(max_examples=60)
@given(st.lists(FIELDS, max_size=5))
def test_printf_agrees_with_the_c_library(fields):
    text = "".join(f"<%{flags}{letters}>" for flags, letters, _ in fields) + "100%%\n"
    stores, offset = "", 0
    for *_, value in fields:
        size = ctypes.sizeof(value)
        offset += -offset % size
        stores += f"st.local.b{8 * size} [arguments+{offset}], {int.from_bytes(bytes(value), 'little')};"
        offset += size
    expected = ctypes.create_string_buffer(1000)
    ctypes.CDLL(None).snprintf(expected, 1000, text.encode(), *(value for *_, value in fields))
    assert printed(text, stores) == expected.value.decode()


def test_each_thread_prints_its_own_line():
    stores = "st.local.b32 [arguments], %t; cvta.global.u64 %rd2, word; st.local.b64 [arguments+8], %rd2;"
    assert printed("%u %s\n", stores, "%warp1") == "".join(f"{t} word\n" for t in range(32, 64))


@pytest.mark.parametrize(
    ("operation", "combine"),
    [
        ("add.u32", lambda old, new: (old + new) % 2**32),
        ("max.u32", max),
        ("exch.b32", lambda old, new: new),
        ("inc.u32", lambda old, new: 0 if old >= new else old + 1),
    ],
)
def test_atomics_that_collide_take_turns(operation, combine):
    code = f"""
        mul.lo.u32 %r1, %t, 0x9E3779B1;
        rem.u32 %r2, %r1, 5;
        mad.wide.u32 %rd1, %r2, 4, %out;
        atom.global.{operation} %r3, [%rd1], %r1;
        st.global.b32 [%my_out+20], %r3;
    """
    cells, seen = [3] * 5, []
    for thread in range(64):
        value = thread * 0x9E3779B1 % 2**32
        seen.append(cells[value % 5])
        cells[value % 5] = combine(seen[-1], value)
    assert run(code, out=np.full(69, 3)).tolist() == cells + seen


def test_a_128_bit_compare_and_swap_compares_all_of_it():
    code = """
        .reg .b128 %old, %wanted, %new;
        mov.b64 %rd1, 1; cvt.u64.u32 %rd2, %t;
        mov.b128 %wanted, {%rd1, %rd2};
        mov.b128 %new, {%rd2, 99};
        atom.global.cas.b128 %old, [%out], %wanted, %new;
    """
    start = np.frombuffer(struct.pack("<QQ", 1, 40), np.uint32)
    assert run(code, out=start).view(np.uint64).tolist() == [40, 99]
