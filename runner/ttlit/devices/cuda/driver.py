"""Runs a launch on an NVIDIA GPU, in this process. `gpus.py` puts that process behind a worker."""

from __future__ import annotations

import ctypes
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from cuda.bindings import driver

from ttlit.base.errors import BadTest, CannotJudge, Failure, Kind
from ttlit.launch.memory import Allocation
from ttlit.launch.ptx_launch import SCRATCH_NAMES, Parameter, Pointer, PtxLaunch, TensorMap

_ALIGNMENT = 1024
_SWEPT_BYTES = 256 * 2**20
_WARM_UP_TURNS, _TIMED_TURNS = 3, 40
_GUARD_BYTES = 64 * 1024
# No byte repeats its neighbour, so a stray write of any constant shows.
_GUARD = ((np.arange(_GUARD_BYTES + _ALIGNMENT) * 167 + 89) % 251 + 2).astype(np.uint8)

_FAULTS: dict[str, Kind] = {
    "CUDA_ERROR_ILLEGAL_ADDRESS": "out of bounds",
    "CUDA_ERROR_MISALIGNED_ADDRESS": "misaligned",
    "CUDA_ERROR_ASSERT": "assertion",
    "CUDA_ERROR_LAUNCH_TIMEOUT": "timeout",
}


class DriverError(Exception):
    def __init__(self, status: Any) -> None:
        self.name: str = status.name
        text = driver.cuGetErrorString(status)[1]
        super().__init__(f"{text.decode() if text else 'driver error'} ({self.name})")


class Spoiled(Failure):
    """A failure after which this process cannot use the GPU again."""


def _ok(reply: tuple[Any, ...]) -> Any:
    if reply[0] != driver.CUresult.CUDA_SUCCESS:
        raise DriverError(reply[0])
    return reply[1] if len(reply) > 1 else None


@functools.cache
def open_context() -> None:
    _ok(driver.cuInit(0))
    _ok(driver.cuCtxSetCurrent(_ok(driver.cuDevicePrimaryCtxRetain(_ok(driver.cuDeviceGet(0))))))


def launch_on_gpu(launch: PtxLaunch, timeout: float) -> str:
    """Runs the kernel and updates its allocations. What it prints goes to this process's descriptors."""
    with _on_gpu() as cleanup:
        memory = _Memory(launch.allocations, cleanup)
        _prepare(launch, memory.addresses, cleanup)()
        _wait(timeout)
        memory.read_back()
    return ""


def time_in_turn(sides: Sequence[Sequence[PtxLaunch]], timeout: float) -> list[list[float]]:
    """Seconds that each side's launches take, many times over. All start from one set of buffers."""
    shared = [a for a in sides[0][0].allocations if a.name not in SCRATCH_NAMES]
    stream, samples = driver.CUstream(0), [list[float]() for _ in sides]
    with _on_gpu() as cleanup:
        working, pristine = _Memory(shared, cleanup), _Memory(shared, cleanup)
        sweep = _ok(driver.cuMemAlloc(_SWEPT_BYTES))
        cleanup.callback(driver.cuMemFree, sweep)
        start, end = (_ok(driver.cuEventCreate(0)) for _ in range(2))
        for event in (start, end):
            cleanup.callback(driver.cuEventDestroy, event)

        def prepared(launch: PtxLaunch) -> Callable[[], None]:
            scratch = _Memory(launch.allocations[len(shared) :], cleanup)
            return _prepare(launch, working.addresses + scratch.addresses, cleanup)

        starters = [list(map(prepared, side)) for side in sides]
        for turn in range(-_WARM_UP_TURNS, _TIMED_TURNS):
            for index in range(len(sides))[:: 1 if turn % 2 else -1]:
                for allocation, to, source in zip(shared, working.addresses, pristine.addresses, strict=True):
                    if allocation.writable and allocation.data.size:
                        _ok(driver.cuMemcpyDtoDAsync(to, source, allocation.data.size, stream))
                # This empties the L2 cache, and keeps the card busy until the launches are queued.
                _ok(driver.cuMemsetD8Async(sweep, 0, _SWEPT_BYTES, stream))
                _ok(driver.cuEventRecord(start, stream))
                for starter in starters[index]:
                    starter()
                _ok(driver.cuEventRecord(end, stream))
                _wait(timeout)
                if turn >= 0:
                    samples[index].append(_ok(driver.cuEventElapsedTime(start, end)) / 1000)
    return samples


@contextmanager
def _on_gpu() -> Iterator[ExitStack]:
    try:
        open_context()
        with ExitStack() as cleanup:
            try:
                yield cleanup
            except Spoiled:
                cleanup.pop_all()  # freeing would wait for a kernel that never ends
                raise
    except DriverError as error:
        if error.name == "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE":
            raise BadTest(f"{error}; use a smaller GRID, such as `num_sms`") from None
        if error.name in ("CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", "CUDA_ERROR_INVALID_PTX"):
            raise Failure("fault", f"the GPU refused the kernel: {error}") from None
        raise CannotJudge(f"the CUDA driver could not run the kernel: {error}") from None


class _Memory:
    """Every allocation in one block of device memory, with a guard zone on both sides of each."""

    def __init__(self, allocations: Sequence[Allocation], cleanup: ExitStack) -> None:
        self.allocations = allocations
        spans = [2 * _GUARD_BYTES + a.data.size + -a.data.size % _ALIGNMENT for a in self.allocations]
        block = _ok(driver.cuMemAlloc(sum(spans) + _ALIGNMENT))
        cleanup.callback(driver.cuMemFree, block)
        start = int(block) + -int(block) % _ALIGNMENT
        self.addresses: list[int] = []
        self.guards: list[tuple[int, int, int]] = []  # allocation, offset from its start, size
        for index, (allocation, span) in enumerate(zip(self.allocations, spans, strict=True)):
            size = allocation.data.size
            self.addresses.append(start + _GUARD_BYTES)
            self.guards += [(index, -_GUARD_BYTES, _GUARD_BYTES), (index, size, span - _GUARD_BYTES - size)]
            if size:
                _ok(driver.cuMemcpyHtoD(start + _GUARD_BYTES, allocation.data.ctypes.data, size))
            start += span
        for index, offset, size in self.guards:
            _ok(driver.cuMemcpyHtoD(self.addresses[index] + offset, _GUARD.ctypes.data, size))

    def read_back(self) -> None:
        for allocation, address in zip(self.allocations, self.addresses, strict=True):
            if allocation.data.size:
                _ok(driver.cuMemcpyDtoH(allocation.data.ctypes.data, address, allocation.data.size))
        found = np.empty_like(_GUARD)
        for index, offset, size in self.guards:
            _ok(driver.cuMemcpyDtoH(found.ctypes.data, self.addresses[index] + offset, size))
            changed = np.flatnonzero(found[:size] != _GUARD[:size]) + offset
            if changed.size:
                allocation = self.allocations[index]
                raise Failure(
                    "out of bounds",
                    f"the kernel wrote {'before the start' if offset < 0 else 'past the end'} of "
                    f"`{allocation.name}`, at byte offsets {changed[0]} to {changed[-1]}; it has "
                    f"{allocation.data.size} bytes\n`--device emu` names the line that does it",
                )


def _load(launch: PtxLaunch, cleanup: ExitStack) -> Any:
    image = np.frombuffer(launch.cubin or launch.ptx.encode() + b"\0", np.uint8)
    module = _ok(driver.cuModuleLoadData(image.ctypes.data))
    cleanup.callback(driver.cuModuleUnload, module)
    function = _ok(driver.cuModuleGetFunction(module, launch.entry.encode()))
    attribute = driver.CUfunction_attribute
    dynamic_shared = attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    _ok(driver.cuFuncSetAttribute(function, dynamic_shared, launch.shared_bytes))
    if launch.cluster > 8:
        large_clusters = attribute.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
        _ok(driver.cuFuncSetAttribute(function, large_clusters, 1))
    return function


def encode_tensor_map(tensor_map: TensorMap, address: int) -> bytes:
    """The driver's own 128 bytes for a tensor at `address`."""
    rank = len(tensor_map.shape)
    encoded = _ok(
        driver.cuTensorMapEncodeTiled(
            driver.CUtensorMapDataType(tensor_map.data_type),
            rank,
            address,
            [driver.cuuint64_t(size) for size in tensor_map.shape],
            [driver.cuuint64_t(stride) for stride in tensor_map.strides or (0,)],
            [driver.cuuint32_t(size) for size in tensor_map.box],
            [driver.cuuint32_t(1)] * rank,
            driver.CUtensorMapInterleave(0),
            driver.CUtensorMapSwizzle(tensor_map.swizzle),
            driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            driver.CUtensorMapFloatOOBfill(int(tensor_map.nan_fill)),
        )
    )
    return ctypes.string_at(encoded.getPtr(), 128)


def _parameter_bytes(parameter: Parameter, launch: PtxLaunch, addresses: Sequence[int]) -> bytes:
    def address(pointer: Pointer) -> int:
        return addresses[pointer.allocation] + pointer.offset

    if isinstance(parameter, Pointer):
        return address(parameter).to_bytes(8, "little")
    if not isinstance(parameter, TensorMap):
        return parameter
    try:
        encoded = bytearray(encode_tensor_map(parameter, address(parameter.base)))
    except DriverError as error:
        name = launch.allocations[parameter.base.allocation].name
        raise Failure(
            "fault",
            f"the driver refuses the descriptor of `{name}`, with the block {list(parameter.box[::-1])}: "
            f"{error}\na block's rows must be a multiple of 16 bytes, and no longer than its swizzle",
        ) from None
    # Drivers up to 13.1 set a bit that is only valid for tensors of 128 KiB or more.
    extent = sum((n - 1) * step for n, step in zip(parameter.shape[1:], parameter.strides, strict=True))
    if _ok(driver.cuDriverGetVersion()) <= 13010 and extent + parameter.shape[0] < 128 * 1024:
        encoded[10] &= ~(1 << 5)
    return bytes(encoded)


def _prepare(launch: PtxLaunch, addresses: Sequence[int], cleanup: ExitStack) -> Callable[[], None]:
    """Gives the function that starts it."""
    function = _load(launch, cleanup)
    values = [ctypes.create_string_buffer(_parameter_bytes(p, launch, addresses)) for p in launch.parameters]
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))

    attributes = []
    if launch.cluster > 1:
        cluster = driver.CUlaunchAttribute()
        cluster.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        size = cluster.value.clusterDim
        size.x, size.y, size.z = launch.cluster, 1, 1
        attributes.append(cluster)
    if launch.cooperative:
        cooperative = driver.CUlaunchAttribute()
        cooperative.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
        cooperative.value.cooperative = 1
        attributes.append(cooperative)

    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = launch.grid
    config.blockDimX, config.blockDimY, config.blockDimZ = launch.threads, 1, 1
    config.sharedMemBytes = launch.shared_bytes
    config.hStream = driver.CUstream(0)
    if attributes:
        config.attrs = attributes
    config.numAttrs = len(attributes)
    return lambda: _ok(
        driver.cuLaunchKernelEx(config, function, ctypes.addressof(pointers) if values else 0, 0)
    )


def _wait(timeout: float) -> None:
    started = time.monotonic()
    while driver.cuStreamQuery(driver.CUstream(0))[0] == driver.CUresult.CUDA_ERROR_NOT_READY:
        waited = time.monotonic() - started
        if waited > timeout:
            raise Spoiled(
                "timeout",
                f"the kernel was still running on the GPU after {timeout:g} s\n"
                "if it hangs, `--device emu` says what each warp waits for; if it is slow, raise --timeout",
            )
        time.sleep(min(waited / 4, 0.01))
    try:
        _ok(driver.cuCtxSynchronize())  # also flushes what the kernel printed
    except DriverError as error:
        raise Spoiled(
            _FAULTS.get(error.name, "fault"),
            f"the GPU stopped the kernel: {error}\n`--device emu` names the line that does it",
        ) from None
