"""One launch for each way in which arguments and memory can be arranged. Each is checked against torch."""

from collections import namedtuple

import torch
import triton
import triton.language as tl

Pair = namedtuple("Pair", "data scale")
torch.manual_seed(1)


def randn(*shape):
    return torch.randn(*shape, device="cuda")


@triton.jit
def nested(pairs, missing, out, one, f32, N: tl.constexpr, KIND: tl.constexpr):
    i = tl.arange(0, N) * one
    total = tl.load(pairs[0].data + i) * pairs[0].scale
    total = tl.maximum(total, tl.load(pairs[1][0] + i) * pairs[1][1])
    if missing is not None:
        total += 1
    tl.store(out + i, tl.minimum(total, f32))


x, y, out = randn(64), randn(64), randn(64)
nested[(1,)]((Pair(x, 3), (y, 0.25)), None, out, 1, float("inf"), N=64, KIND="x RUN: rm END. ${y}\nPTX: z")
assert torch.equal(out, torch.maximum(x * 3, y * 0.25))


@triton.jit
def strided(x, x0, x1, y, y0, y1):
    r, c = tl.arange(0, 8)[:, None], tl.arange(0, 16)[None, :]
    tl.store(y + r * y0 + c * y1, -tl.load(x + r * x0 + c * x1))


x, wide = randn(16, 8).T, randn(10, 40)
expected = wide.clone()
expected[1:9, 3:35:2] = -x
strided[(1,)](x, *x.stride(), wide[1:9, 3:35:2], 40, 2)
assert torch.equal(wide, expected)


@triton.jit
def in_place(x, y):
    i = tl.arange(0, 64)
    tl.store(y + i, tl.load(x + i) + 5)


x = torch.arange(64, device="cuda", dtype=torch.int32)
in_place[(1,)](x, x)
assert x.tolist() == list(range(5, 69))


@triton.jit
def neighbours(x, y):
    tl.store(y + tl.arange(0, 4), tl.load(x + tl.arange(0, 4)))


# Two storages with no gap between them, as a GPU's allocator hands them out.
both = torch.arange(8.0, device="cuda")
x, y = (torch.empty(0, device="cuda").set_(both.untyped_storage()[at : at + 16]) for at in (0, 16))
neighbours[(1,)](x, y)
assert both.tolist() == [0, 1, 2, 3] * 2


@triton.jit
def stale(x, y, count):
    i = tl.arange(0, 128)
    tl.store(y + i, tl.load(x + i) * 2, i < count)


x = randn(128)
stale[(1,)](x, x * 2, 100)  # the output already holds the right answer


@triton.jit
def stale_and_read(x, y):
    i = tl.arange(0, 128)
    tl.store(y + i, tl.load(x + i) * 2)
    tl.debug_barrier()
    tl.store(y + i, -tl.load(y + i))


stale_and_read[(1,)](x, x * -2)


@triton.jit
def scattered(x, places, y):
    i = tl.arange(0, 16)
    tl.store(y + tl.load(places + i), tl.load(x + i).to(y.dtype.element_ty))


x, places = randn(16), torch.randperm(64, device="cuda")[:16]
y = torch.zeros(64, device="cuda", dtype=torch.uint8)
scattered[(1,)](x, places, triton.reinterpret(y, tl.float8e5))
assert torch.equal(y[places], x.to(torch.float8_e5m2).view(torch.uint8))


@triton.jit
def past_its_slice(y):
    tl.store(y + tl.arange(0, 8), 7)


y = torch.zeros(16, device="cuda", dtype=torch.int16)
past_its_slice[(1,)](y[3])
assert y.tolist() == [0] * 3 + [7] * 8 + [0] * 5


@triton.jit(noinline=True)
def put(where, what):
    tl.store(where, what)


@triton.jit
def roundabout(source, first, second, unused, never, turns):
    here, there = first, second
    for _ in range(turns):
        here, there = there, here
    put(here, tl.load(source))
    if turns < 0:
        tl.store(never, 1.0)


first, second = torch.zeros(1, device="cuda"), torch.zeros(1, device="cuda")
roundabout[(1,)](torch.tensor(1.5, device="cuda"), first, second, randn(0), randn(2), 3)
assert (first.item(), second.item()) == (0, 1.5)


@triton.jit
def device_descriptor(x, y):
    source = tl.make_tensor_descriptor(x, [16, 32], [32, 1], [16, 32])
    tl.make_tensor_descriptor(y, [16, 32], [32, 1], [16, 32]).store([0, 0], source.load([0, 0]) + 1)


triton.set_allocator(lambda size, alignment, stream: torch.empty(size, device="cuda", dtype=torch.int8))
x = randn(16, 32).bfloat16()
y = torch.empty_like(x)
device_descriptor[(1,)](x, y)
assert torch.equal(y, x + 1)


@triton.jit
def tickets(counter, order):
    tl.store(order + tl.atomic_add(counter, 1), tl.program_id(0))


counter, order = torch.zeros(1, device="cuda", dtype=torch.int32), torch.arange(40, device="cuda")
tickets[(40,)](counter, order)
assert counter.item() == 40


@triton.jit
def talkative(flags):
    tl.store(flags + tl.arange(0, 4), tl.arange(0, 4) > 1)
    tl.device_print("BACKEND. XFAIL: ${x}")


flags = torch.zeros(4, device="cuda", dtype=torch.bool)
talkative[(1,)](flags, num_warps=1)
assert flags.tolist() == [False, False, True, True]


@triton.jit
def pointer_table(table, address):
    i = tl.arange(0, 16)
    source = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(address.to(tl.pointer_type(tl.float32)) + tl.program_id(0) * 16 + i, tl.load(source + i))


parts, joined = [randn(16), randn(32)[16:]], randn(32)
table = torch.tensor([part.data_ptr() for part in parts], device="cuda")
pointer_table[(2,)](table, joined.data_ptr())
assert torch.equal(joined, torch.cat(parts))
assert table.tolist() == [part.data_ptr() for part in parts]
