"""Every rewrite, judged by real Tritons: two texts mean the same if a release reprints them alike."""

import re

import pytest

from ir.respell.spellings import (
    BARRIER,
    BOTH_WAYS,
    NVMMA,
    ONE_WAY,
    SWIZZLED,
    hints,
    kernel,
    mbarriers,
    mma,
    ring_views,
    shared,
    store_wait,
    tmem_slice,
    tmem_split,
)
from tools.drift.releases import RELEASES
from ttlit.ir.respell import Respelled, Untranslatable, adapt, reconcile, respell, translate

SUPPORTED = [release for release in RELEASES if release >= "3.4"]


def as_run(text, oracle):
    return adapt(text, oracle.parse_error)


def assert_becomes(text, expected, oracle):
    result = translate(text, oracle.parse_error)
    assert isinstance(result, Respelled), result.error
    assert oracle.reprint(result.text) == oracle.reprint(expected)
    assert result.text.count("\n") == text.count("\n")
    assert reconcile(result.text, oracle.parse_error) == Respelled(result.text, ())
    assert bool(result.changes) == (result.text != text)


@pytest.mark.parametrize("release", SUPPORTED)
def test_each_spelling_becomes_the_one_of_the_release(triton, release):
    for name, spellings in BOTH_WAYS.items():
        if own := [text for since, text in spellings.items() if since <= release]:
            for since, text in spellings.items():
                print(name, "from", since)
                assert_becomes(text, own[-1], triton(release))


@pytest.mark.parametrize("release", SUPPORTED)
def test_rewrites_with_one_direction(triton, release):
    for name, (text, expected, (first, last)) in ONE_WAY.items():
        if first <= release[:3] <= last:
            print(name)
            assert_becomes(text, expected, triton(release))


def test_views_become_subviews_with_constant_offsets(triton):
    text = ONE_WAY["ring shapes"][0]
    printed = triton("3.4.0").reprint(respell(text, triton("3.4.0").parse_error).text)
    offsets = re.findall(r"memdesc_subview %\w+\[(.*?)\]", re.sub(r"_i32(_\d+)?", "", printed))
    assert offsets == ["%arg1, %c0, %c0", "%c64, %c0"]


def test_the_experimental_descriptor_operations_of_3_3(triton):
    new = BOTH_WAYS["descriptor types"]["3.8"]
    old = BOTH_WAYS["descriptor types"]["3.4"].replace("tt.descriptor_", "tt.experimental_descriptor_")
    assert_becomes(old, new, triton("3.9.0"))


@pytest.mark.parametrize("release", ["3.6.0", "3.9.0"])
def test_a_typo_is_reported_on_its_line_once_the_drift_is_gone(triton, release):
    other = BOTH_WAYS["descriptor types"]["3.8" if release == "3.6.0" else "3.4"]
    text = other.replace("tt.return", "tt.retrun")
    line = text[: text.index("tt.retrun")].count("\n") + 1
    parse_error = triton(release).parse_error
    assert "retrun" not in parse_error(text)
    result = translate(text, parse_error)
    assert result.line is None
    assert f":{line}:" in result.error and "tt.retrun" in result.error
    assert respell(text, parse_error) is None


SHARED_BARRIER = mbarriers(1, "CGALayout = [[0]]")
REFUSALS = {
    "multicast": ("3.6.0", mma("colStride = 1", "{is_async, multicast}"), "tc_gen5_mma", "no `multicast`"),
    "unsigned": ("3.6.0", mma("colStride = 1", "{is_async, is_unsigned}"), "tc_gen5_mma", "no `is_unsigned`"),
    "routed arrival": (
        "3.6.0",
        kernel(f"ttng.arrive_barrier %b, 1 {{fromCTA = 0 : i32}} : {BARRIER}", f"%b: {BARRIER}"),
        "arrive_barrier",
        "no `fromCTA`",
    ),
    "multicast arrival": (
        "3.6.0",
        kernel(f"ttng.arrive_barrier %b, 1 {{multicastCTA = 1 : i32}} : {BARRIER}", f"%b: {BARRIER}"),
        "arrive_barrier",
        "would silently ignore it",
    ),
    "unknown cache hint": ("3.9.0", hints("{cache = 9 : i32}", ""), "tt.load", "silently ignore `cache`"),
    "two cache hints": (
        "3.9.0",
        hints("evictionPolicy = evict_last {cache = 3 : i32}", ""),
        "tt.load",
        "two ways",
    ),
    "another's scratch": (
        "3.6.0",
        kernel(
            "%p = ttg.global_scratch_alloc {alignment = 8 : i32, nbytes = 8 : i32, "
            "third_party_allocation} : !tt.ptr<i8>"
        ),
        "global_scratch_alloc",
        "no `third_party_allocation`",
    ),
    "repeated tensor memory": (
        "3.6.0",
        tmem_split("colStride = 1, CGALayout = [[0, 0], [1, 0]]"),
        "CGALayout",
        "cannot express",
    ),
    "slice of rows": (
        "3.6.0",
        tmem_slice("colStride = 1", 64, "dim = 0 : i32, offset"),
        "tmem_subslice",
        "only the columns",
    ),
    "shared barrier": (
        "3.6.0",
        SHARED_BARRIER.replace("tt.return", "ttg.barrier local tt.return"),
        "init_barrier",
        "share",
    ),
    "barrier of unknown age": (
        "3.9.0",
        re.sub(r"ttng.barrier_expect.*", "", SHARED_BARRIER).replace("%on: i1", "%p: !tt.ptr<f32, 1>"),
        "init_barrier",
        "write `2xi64` with `CGALayout = [[1]]`",
    ),
    "reading back a store": (
        "3.6.0",
        store_wait("%s", "")
        .replace("%i: i32", "%i: i32, %p: !tt.ptr<f16>")
        .replace("tt.return", "%v = tt.load %p : !tt.ptr<f16> tt.return"),
        "store_wait",
        "add `read_only`",
    ),
    "subview at a run-time offset": (
        "3.9.0",
        ring_views("ttg.memdesc_subview %ring[%i, %c0, %c0]", "ttg.memdesc_subview %slot[%i, %c0]", ""),
        "%half",
        "at constant offsets",
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_what_has_no_other_spelling_is_refused_on_its_line(triton, name):
    release, text, on_line, reason = REFUSALS[name]
    result = as_run(text, triton(release))
    assert isinstance(result, Untranslatable)
    assert reason in result.error
    assert on_line in text.split("\n")[result.line - 1]


def test_triton_itself_would_ignore_the_refused_attribute(triton):
    assert triton("3.6.0").parse_error(REFUSALS["multicast"][1]) is None


def test_an_attribute_passes_where_it_is_known(triton):
    text = kernel(f"ttng.arrive_barrier %b, 1 {{multicastCTA = 0 : i32}} : {BARRIER}", f"%b: {BARRIER}")
    for release in ("3.6.0", "3.9.0"):
        assert isinstance(as_run(text, triton(release)), Respelled)
    assert as_run(text, triton("3.9.0")).changes == ()


def test_numbered_cache_hints_keep_the_meaning_that_an_old_release_gives_them(triton):
    old, new = triton("3.6.0"), triton("3.9.0")
    numbered = [f"{{cache = {n} : i32}}" for n in (2, 3, 5, 7)] + ["{evict = 2 : i32, isVolatile = false}"]
    texts = [hints(given, "{evict = 3 : i32, cache = 5 : i32}") for given in numbered]
    texts += [hints("", f"{{cache = {n} : i32}}") for n in (4, 6)]
    generic = (
        '%v = "tt.load"(%p) <{cache = 3 : i32, evict = 1 : i32, operandSegmentSizes = array<i32: 1, 0, 0>}>'
    )
    for text in [*texts, kernel(f"{generic} : (!tt.ptr<f32>) -> f32", "%p: !tt.ptr<f32>")]:
        with_keywords = old.reprint(text)
        assert new.reprint(as_run(text, new).text) == new.reprint(as_run(with_keywords, new).text)
        assert as_run(text, old).changes == ()


def test_a_hint_that_a_release_lacks_is_dropped_with_a_word(triton):
    layout = "#ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>"
    text = kernel(
        "%b = ttg.convert_layout %a {force_warp_shuffle} : !t -> !t",
        "%a: !t",
        f"!t = tensor<128xf32, {layout}>",
    )
    assert as_run(text, triton("3.6.0")).changes == ("force_warp_shuffle on ttg.convert_layout -> nothing",)
    assert as_run(text, triton("3.9.0")) == Respelled(text, ())


def test_a_barrier_for_each_cta_stays_one_though_the_old_type_still_parses(triton):
    oracle = triton("3.9.0")
    assert oracle.parse_error(SHARED_BARRIER) is None
    expected = BOTH_WAYS["mbarriers over CTAs"]["3.7"]
    assert oracle.reprint(reconcile(SHARED_BARRIER, oracle.parse_error).text) == oracle.reprint(expected)


PAIRED_MMA = kernel(
    """%on = arith.constant true
    %a = ttg.local_alloc : () -> !a
    %b = ttg.local_alloc : () -> !b
    %bar = ttg.local_alloc : () -> !bar
    %d = ttng.tmem_alloc : () -> !d
    ttng.init_barrier %bar, 1 : !bar
    ttng.tc_gen5_mma %a, %b, %d, %on, %on {is_async, two_ctas} : !a, !b, !d
    ttng.tc_gen5_commit %bar : !bar""",
    aliases=f"""!a = {shared("256x64xf16", NVMMA % ", CGALayout = [[1, 0]]")}
!b = {shared("64x128xf16", NVMMA % ", CGALayout = [[0, 1]]")}
!bar = {shared("2xi64", SWIZZLED % ", CGALayout = [[1]]")}
#pair = #ttng.tensor_memory_encoding<blockM = 128, blockN = 128, colStride = 1,
                                     CGALayout = [[1, 0]], twoCTAs = true>
!d = !ttg.memdesc<256x128xf32, #pair, #ttng.tensor_memory, mutable>""",
    ctas=2,
)


@pytest.mark.parametrize("release", ["3.6.0", "3.9.0"])
def test_a_pair_of_ctas_is_lowered_as_a_pair(triton, release):
    oracle = triton(release)
    ptx = "\n".join(oracle.ptx(as_run(PAIRED_MMA, oracle).text, 100))
    assert set(re.findall(r"tcgen05\.(alloc|mma|commit)\.cta_group::(\d)", ptx)) == {
        ("alloc", "2"),
        ("mma", "2"),
        ("commit", "2"),
    }


def test_probes_are_asked_once_and_only_about_what_the_text_uses(triton):
    asked = []

    def parse_error(text):
        asked.append(text)
        return triton("3.6.0").parse_error(text)

    text = BOTH_WAYS["descriptor types"]["3.8"]
    assert reconcile(text, parse_error) == Respelled(text, ())
    assert not asked
    assert respell(text, parse_error).changes == ("tensordesc<...> -> tensordesc<tensor<...>>",)
    assert len(asked) <= 3
    asked.clear()
    result = respell(text, parse_error)
    assert asked == [result.text]
