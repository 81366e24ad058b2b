"""Bulk copies that the hardware refuses or leaves undefined. Recordings cover those that it runs."""

import numpy as np
import pytest

from hardware.copy_kernel import COMMIT_AND_WAIT, TENSOR, copy_launch, wait_for
from ttlit.devices.launch import Allocation, TensorMap
from ttlit.emulator import Settings, emulate
from ttlit.errors import CannotJudge, Failure

LOAD = "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
STORE = "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group"
BULK_LOAD = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
U16 = 1


def run(body, shape=(32, 16), box=(32, 8), size=1024, cluster=1):
    tensor = Allocation("tensor", (np.arange(size // 2, dtype=np.uint16) + 1).view(np.uint8))
    launch = copy_launch(body, tensor, TensorMap(TENSOR, U16, shape, (64,), box, 0), cluster=cluster)
    emulate(launch, Settings())
    return launch.allocations[1].data.view(np.uint16), tensor.data.view(np.uint16)


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        (f"{LOAD} [%tiles+64], [%map, {{0, 0}}], [%bar];", "misaligned", "128 bytes"),
        (f"{LOAD} [%tiles], [%map, {{4, 0}}], [%bar];", "misaligned", "multiple of 8 elements"),
        (f"{LOAD} [%tiles+1920], [%map, {{0, 0}}], [%bar];", "out of bounds", "shared memory"),
        (f"{LOAD.replace('2d', '1d')} [%tiles], [%map, {{0}}], [%bar];", "fault", "rank 2"),
        (f"{LOAD} [%tiles], [%tensor, {{0, 0}}], [%bar];", "fault", "no tensor map"),
        (f"{LOAD} [%tiles], [%map, {{0, 0}}], [%bar+-8];", "uninitialized", "mbarrier"),
        (f"{LOAD}.multicast::cluster [%tiles], [%map, {{0, 0}}], [%bar], 3;", "fault", "cluster of 1"),
        (f"{LOAD}.tile::gather4 [%tiles], [%map, {{0, 1, 2, 3, 4}}], [%bar];", "fault", "one row"),
        (f"{STORE} [%map, {{0, -1}}], [%tiles];", "out of bounds", "negative"),
        (f"{STORE.replace('cp.', 'cp.reduce.')}.add [%map, {{0, 0}}], [%tiles];", "fault", "`add` of u16"),
        (f"{BULK_LOAD} [%tiles], [%tensor], 24, [%bar];", "misaligned", "size"),
        (f"{BULK_LOAD} [%tiles], [%tensor+1008], 32, [%bar];", "out of bounds", "`tensor`"),
        (
            f"{STORE} [%map, {{0, 0}}], [%tiles]; st.shared.u32 [%tiles], 0;",
            "race",
            "cp.async.bulk.wait_group",
        ),
        (
            f"{STORE} [%map, {{0, 0}}], [%tiles]; cp.async.bulk.wait_group 0; st.shared.u32 [%tiles], 0;",
            "race",
            "wait_group",
        ),
    ],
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


def test_im2col_is_refused_by_name():
    with pytest.raises(CannotJudge, match=r"`\.im2col`"):
        run(f"{LOAD.replace('2d', '3d')}.im2col [%tiles], [%map, {{0, 0, 0}}], [%bar], {{0}};")
