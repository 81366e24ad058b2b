"""Bulk copies that the hardware refuses or leaves undefined. Recordings cover those that it runs."""

import numpy as np
import pytest

from tools.evidence.hardware.copy_kernel import COMMIT_AND_WAIT, TENSOR, copy_launch, wait_for
from ttlit.base.errors import CannotJudge, Failure
from ttlit.devices.cuda.gpus import find_gpus, run_on_gpu
from ttlit.devices.device import Conditions
from ttlit.devices.emulator import emulate
from ttlit.launch.memory import Allocation
from ttlit.launch.ptx_launch import TensorMap

LOAD = "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
STORE = "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group"
REDUCE = "cp.reduce.async.bulk.tensor.2d.global.shared::cta.bulk_group"
BULK_LOAD = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
U16 = 1


def launch_of(body, shape=(32, 16), box=(32, 8), size=1024, cluster=1):
    tensor = Allocation("tensor", (np.arange(size // 2, dtype=np.uint16) + 1).view(np.uint8))
    return copy_launch(body, tensor, TensorMap(TENSOR, U16, shape, (64,), box, 0), cluster=cluster)


def run(body, **options):
    launch = launch_of(body, **options)
    emulate(launch, Conditions())
    return launch.allocations[1].data.view(np.uint16), launch.allocations[2].data.view(np.uint16)


def with_changed_map(*changes):
    """Loads through a copy of the map."""
    copy = " ".join(
        f"ld.param.u64 %long, [map+{at}]; st.shared.u64 [%tiles+{at}], %long;" for at in range(0, 128, 8)
    )
    replace = " ".join(
        f"tensormap.replace.tile.{field}.shared::cta.b1024.b32 [%tiles], {value};" for field, value in changes
    )
    back = " ".join(
        f"ld.shared.u64 %long, [%tiles+{at}]; st.global.u64 [%spare+{at}], %long;" for at in range(0, 128, 8)
    )
    return f"""{copy} {replace} {back}
    fence.proxy.tensormap::generic.release.gpu; fence.proxy.tensormap::generic.acquire.gpu [%spare], 128;
    {LOAD} [%tiles+1024], [%spare, {{0, 0}}], [%bar]; {wait_for(512)}"""


STOPPED_BY_HARDWARE = {
    "tile": (f"{LOAD} [%tiles+64], [%map, {{0, 0}}], [%bar]; {wait_for(512)}", "misaligned", "128 bytes"),
    "column": (
        f"{LOAD} [%tiles], [%map, {{4, 0}}], [%bar]; {wait_for(512)}",
        "misaligned",
        "multiple of 8 elements",
    ),
    "stored column": (
        f"{STORE} [%map, {{4, 0}}], [%tiles]; {COMMIT_AND_WAIT}",
        "misaligned",
        "multiple of 8 elements",
    ),
    "rank": (
        f"{LOAD.replace('2d', '1d')} [%tiles], [%map, {{0}}], [%bar]; {wait_for(64)}",
        "fault",
        "rank 2",
    ),
    "negative row": (f"{STORE} [%map, {{0, -1}}], [%tiles]; {COMMIT_AND_WAIT}", "out of bounds", "negative"),
    "negative column": (
        f"{STORE} [%map, {{-8, 0}}], [%tiles]; {COMMIT_AND_WAIT}",
        "out of bounds",
        "negative",
    ),
    "reduction": (f"{REDUCE}.add [%map, {{0, 0}}], [%tiles]; {COMMIT_AND_WAIT}", "fault", "`add` of u16"),
    "swizzle": (with_changed_map(("swizzle_mode", 1)), "fault", "wider than its 32-byte swizzle"),
    "fill": (with_changed_map(("fill_mode", 1)), "fault", "NaN fill"),
    "row": (with_changed_map(("box_dim", "0, 4"), ("box_dim", "1, 64")), "fault", "no multiple of 16"),
}


@pytest.mark.gpu
@pytest.mark.parametrize("name", STOPPED_BY_HARDWARE)
def test_the_gpu_stops_them_too(name):
    with pytest.raises(Failure, match="the GPU stopped the kernel"):
        run_on_gpu(launch_of(STOPPED_BY_HARDWARE[name][0]), find_gpus(), 2)


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        *STOPPED_BY_HARDWARE.values(),
        (f"{LOAD} [%tiles+1920], [%map, {{0, 0}}], [%bar];", "out of bounds", "shared memory"),
        (f"{LOAD} [%tiles], [%tensor, {{0, 0}}], [%bar];", "fault", "no tensor map"),
        (f"{LOAD} [%tiles], [%map, {{0, 0}}], [%bar+-8];", "uninitialized", "mbarrier"),
        (f"{LOAD}.multicast::cluster [%tiles], [%map, {{0, 0}}], [%bar], 3;", "fault", "cluster of 1"),
        (f"{LOAD}.tile::gather4 [%tiles], [%map, {{0, 1, 2, 3, 4}}], [%bar];", "fault", "one row"),
        (f"{BULK_LOAD} [%tiles], [%tensor], 24, [%bar];", "misaligned", "size"),
        (f"{BULK_LOAD} [%tiles], [%tensor+1008], 32, [%bar];", "out of bounds", "`tensor`"),
        (f"{STORE} [%map, {{0, 0}}], [%tiles]; st.shared.u32 [%tiles], 0;", "race", "bulk.wait_group"),
        (f"{STORE} [%map, {{0, 0}}], [%tiles]; cp.async.bulk.wait_group 0;", "race", "bulk.wait_group"),
    ],
    ids=lambda value: value[-40:],
)
def test_faults(body, kind, words):
    with pytest.raises(Failure, match=words) as caught:
        run(body)
    assert caught.value.kind == kind


def test_a_map_that_is_larger_than_its_buffer():
    with pytest.raises(Failure, match="`tensor`, which has 1024 bytes"):
        run(f"{LOAD} [%tiles], [%map, {{0, 12}}], [%bar]; {wait_for(512)}", shape=(32, 17))


def test_a_store_that_ends_within_a_chunk_overruns_a_tight_buffer():
    run(f"{LOAD} [%tiles], [%map, {{0, 8}}], [%bar]; {wait_for(512)}", shape=(27, 16), size=1014)
    with pytest.raises(Failure, match="which has 1014 bytes"):
        run(f"{STORE} [%map, {{0, 8}}], [%tiles]; {COMMIT_AND_WAIT}", shape=(27, 16), size=1014)


def test_waiting_for_reads_frees_shared_memory_but_does_not_publish_the_store():
    stored = f"{STORE} [%map, {{0, 0}}], [%tiles]; cp.async.bulk.commit_group; cp.async.bulk.wait_group"
    read_back = "ld.global.u32 %w0, [%tensor]; st.shared.u32 [%tiles+1024], %w0;"
    shared, tensor = run(f"{stored} 0; {read_back}")
    assert shared[512] == shared[0] == tensor[0]
    run(f"{stored}.read 0; st.shared.u32 [%tiles], 0;")
    with pytest.raises(Failure, match=r"without `\.read`"):
        run(f"{stored}.read 0; {read_back}")


def test_gather_and_scatter_fill_and_skip_rows_outside_the_tensor():
    gather = f"{LOAD}.tile::gather4 [%tiles], [%map, {{8, 3, -1, 16, 0}}], [%bar]; {wait_for(256)}"
    scatter = f"{STORE}.tile::scatter4 [%map, {{0, 5, 6, 99, 7}}], [%tiles]; {COMMIT_AND_WAIT}"
    shared, tensor = run(gather + scatter, box=(32, 1))
    expected, rows = np.arange(1, 513).reshape(16, 32), np.zeros((4, 32))
    rows[[0, 3], :24] = expected[[3, 0], 8:]
    np.testing.assert_array_equal(shared[:128], rows.ravel())
    expected[5:8] = rows[[0, 1, 3]]
    np.testing.assert_array_equal(tensor, expected.ravel())


def test_the_mbarrier_must_be_where_the_copy_goes():
    peer = "xor.b32 %w0, %rank, 1; mapa.shared::cluster.u32 %w0, %tiles, %w0;"
    with pytest.raises(Failure, match="signals an mbarrier in CTA"):
        run(f"{peer} {LOAD} [%w0], [%map, {{0, 0}}], [%bar];", cluster=2)


def test_wide_im2col_is_refused_by_name():
    with pytest.raises(CannotJudge, match=r"`\.im2col::w`"):
        run(f"{LOAD.replace('2d', '3d')}.im2col::w [%tiles], [%map, {{0, 0, 0}}], [%bar], {{0}};")
