"""Gathers a convolution's patches with TMA's im2col mode, and holds them to torch's."""

import torch
import torch.nn.functional as F
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor, TensorDescriptorIm2Col

PIXELS, CHANNELS, TAPS = 16, 32, (2, 3)


@gluon.jit
def patches(images, out, rows, columns, step_y, step_x, pad, total):
    first, tap_y, tap_x = gl.program_id(0) * 16, gl.program_id(1), gl.program_id(2)
    corner = [
        first // (rows * columns),
        first // columns % rows * step_y - pad,
        first % columns * step_x - pad,
        0,
    ]
    tile = gl.allocate_shared_memory(images.dtype, images.block_shape, images.layout)
    landed = mbarrier.allocate_mbarrier()
    mbarrier.init(landed, count=1)
    mbarrier.expect(landed, images.block_type.nbytes)
    tma.async_load_im2col(images, corner, [tap_y.to(gl.int16), tap_x.to(gl.int16)], landed, tile)
    mbarrier.wait(landed, 0)
    mbarrier.invalidate(landed)
    tma.async_store(out, [(tap_y * 3 + tap_x) * total + first, 0], tile)
    tma.store_wait(0)


layout = gl.NVMMASharedLayout(128, 32, rank=2)
images = torch.randn(3, 6, 7, CHANNELS, device="cuda")
for steps, pad in (((1, 1), 0), ((1, 2), 1), ((3, 2), 2)):
    padded = F.pad(images, (0, 0, pad, pad, pad, pad))
    wanted = padded.unfold(1, TAPS[0], steps[0]).unfold(2, TAPS[1], steps[1])  # N, rows, columns, C, taps
    count = wanted.shape[:3].numel()
    total = -(-count // PIXELS) * PIXELS
    out = torch.ones(*TAPS, total, CHANNELS, device="cuda")
    source = TensorDescriptorIm2Col.from_tensor(
        images,
        [PIXELS, CHANNELS],
        layout,
        element_strides=[1, *steps, 1],
        pixel_box_lower_corner=[-pad, -pad],
        pixel_box_upper_corner=[pad - (taps - 1) for taps in TAPS],
    )
    target = TensorDescriptor.from_tensor(out.view(-1, CHANNELS), [PIXELS, CHANNELS], layout)
    patches[(total // PIXELS, *TAPS)](source, target, *wanted.shape[1:3], *steps, pad, total)
    assert torch.equal(out[:, :, :count], wanted.flatten(0, 2).permute(2, 3, 0, 1))
    assert not out[:, :, count:].any()
