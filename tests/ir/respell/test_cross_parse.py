"""What the compilers themselves print, respelled, is what the other release prints."""

import pytest

from tools.drift.cross_parse import likeness, print_corpus
from ttlit.ir.respell import adapt

KERNELS = ["hinted_copy", "gluon_tmem_views", "gluon_tma_round_trip", "gluon_specialized_ring"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for release in ("3.6.0", "3.9.0"):
        print_corpus(release, folder / release, KERNELS)
    return folder


@pytest.mark.parametrize(("origin", "release"), [("3.6.0", "3.9.0"), ("3.9.0", "3.6.0")])
def test_respelled_output_equals_the_releases_own(triton, corpus, origin, release):
    oracle, files = triton(release), sorted((corpus / origin).iterdir())
    assert {file.name.partition(".")[0] for file in files} == set(KERNELS)
    for file in files:
        own = (corpus / release / file.name).read_text()
        respelled = adapt(file.read_text(), oracle.parse_error).text
        assert likeness(file.name, respelled, own, oracle, lower=True).startswith("same"), file.name


def test_the_comparison_notices_a_change(triton, corpus):
    name = "gluon_tmem_views.sm_100.ttgir"
    own = (corpus / "3.9.0" / name).read_text()
    assert (
        likeness(name, own.replace("offset = 32", "offset = 0"), own, triton("3.9.0"), lower=True)
        == "different"
    )
