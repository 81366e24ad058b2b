"""The same IR as different releases spell it. Each spelling is checked against the real parsers.

A case maps the first release of each spelling to its text. Layouts and syntax are as each release
prints them for the kernels in tools/drift.
"""

SWIZZLED = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]%s}>"
NVMMA = "#ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16%s}>"


def kernel(body="", parameters="", aliases="", ctas=1, attributes=""):
    return f"""\
#smem = #ttg.shared_memory
#plain = {SWIZZLED % ""}
#wide = {NVMMA % ""}
{aliases}
module attributes {{"ttg.num-ctas" = {ctas} : i32, "ttg.num-warps" = 4 : i32, ttg.target = "cuda:100",
                   "ttg.threads-per-warp" = 32 : i32{attributes}}} {{
  tt.func public @kernel({parameters}) {{
    {body}
    tt.return
  }}
}}
"""


def shared(shape, encoding="#wide", allocation=""):
    return f"!ttg.memdesc<{shape}, {encoding}, #smem, mutable{allocation}>"


def tmem(shape, encoding="#tmem", allocation=""):
    return f"!ttg.memdesc<{shape}, {encoding}, #ttng.tensor_memory, mutable{allocation}>"


def tmem_encoding(parameters, columns=64):
    return f"#ttng.tensor_memory_encoding<blockM = 128, blockN = {columns}, {parameters}>"


BARRIER = shared("1xi64", "#plain")


def descriptors(block):
    return kernel(
        f"""%made = tt.make_tensor_descriptor %base, [%n], [%stride] : <f32>, <{block % "64xf32"}>
    %tile = tt.descriptor_load %made[%n]
        : !tt.tensordesc<{block % "64xf32"}> -> tensor<64xf32>""",
        "%given: !tiles, %base: !tt.ptr<f32>, %n: i32, %stride: i64",
        f"!tiles = !tt.tensordesc<{block % '128x64xf16, #wide'}>",
    )


def hints(load, store):
    return kernel(
        f"%v = tt.load %p {load} : !tt.ptr<f32>\n    tt.store %p, %v {store} : !tt.ptr<f32>",
        "%p: !tt.ptr<f32>",
    )


def policy(modifier, eviction):
    return f"cachePolicy = #tt.cache_policy<cache_modifier = {modifier}, eviction_policy = {eviction}>"


def packing(wide, narrow, packed):
    """Up to 3.5 the first two share an encoding, which must then be told apart."""
    types = [tmem("128x64xf32"), tmem("128x64xf16", narrow), tmem("128x64xf16", tmem_encoding(packed))]
    body = "\n    ".join(f"%t{i} = ttng.tmem_alloc : () -> {type_}" for i, type_ in enumerate(types))
    return kernel(body, aliases=f"#tmem = {tmem_encoding(wide)}")


def tmem_split(parameters):
    return kernel(f"%t = ttng.tmem_alloc : () -> {tmem('256x128xf32', tmem_encoding(parameters))}", ctas=4)


def tmem_slice(packing, columns, key):
    half = tmem("128x32xf32", tmem_encoding(packing, columns), ", 128x64")
    return kernel(
        f"%half = ttng.tmem_subslice %whole {{{key} = 32 : i32}} : {tmem('128x64xf32')} -> !half",
        f"%whole: {tmem('128x64xf32')}",
        f"#tmem = {tmem_encoding(packing)}\n!half = {half}",
    )


def spread(keys):
    fields = "sizePerThread = [1, 1], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1], order = [1, 0]"
    mma = "versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 64, 16]"
    return kernel(
        "%b = ttg.convert_layout %a : tensor<128x64xf32, #blocked> -> tensor<128x64xf32, #mma>",
        "%a: tensor<128x64xf32, #blocked>",
        f"#blocked = #ttg.blocked<{{{fields}, {keys}}}>\n#mma = #ttg.nvidia_mma<{{{mma}, {keys}}}>",
        ctas=4,
    )


def mbarriers(size, keys):
    encoding = SWIZZLED % f", {keys}"
    ring, slot = shared(f"3x{size}xi64", "#bars"), shared(f"{size}xi64", "#bars")
    return kernel(
        f"""%ring = ttg.local_alloc : () -> {ring}
    %bar = ttg.memdesc_index %ring[%i] : {ring} -> {slot}
    ttng.init_barrier %bar, 1 : {slot}
    ttng.barrier_expect %bar, 16, %on : {slot}""",
        "%i: i32, %on: i1",
        f"#bars = {encoding}",
        ctas=2,
    )


def store_wait(block, attributes):
    descriptor = f"!tt.tensordesc<{block % '128x64xf16, #wide'}>"
    return kernel(
        f"""ttng.async_tma_copy_local_to_global %out[%i, %i] %tile : {descriptor}, {shared("128x64xf16")}
    ttng.async_tma_store_wait {{pendings = 0 : i32{attributes}}}""",
        f"%out: {descriptor}, %tile: {shared('128x64xf16')}, %i: i32",
    )


def mma(packing, attributes):
    types = f"{shared('128x64xf16')}, {shared('64x64xf16')}, {tmem('128x64xf32')}, {BARRIER}"
    return kernel(
        f"ttng.tc_gen5_mma %a, %b, %d, %on, %on, %bar[%on] {attributes} : {types}",
        f"%a: {shared('128x64xf16')}, %b: {shared('64x64xf16')}, %d: {tmem('128x64xf32')}, "
        f"%bar: {BARRIER}, %on: i1",
        f"#tmem = {tmem_encoding(packing)}",
    )


def token_group(keyword):
    return kernel(f"%group = ttg.async_commit_group {keyword} %copy", "%copy: !ttg.async.token")


ONE_CTA_IN_3D = ", CTAsPerCGA = [1, 1, 1], CTASplitNum = [1, 1, 1], CTAOrder = [2, 1, 0]"


# Each spelling must turn into each other one.
def on_amd(body, parameters="", aliases=""):
    return kernel(body, parameters, aliases).replace("cuda:100", "hip:gfx950")


def buffer_operations(base, hint, policy_):
    return on_amd(
        f"""%v = amdg.buffer_load %p[%at]{hint} stride = %n{policy_} : {base}!values
    amdg.buffer_store %v, %p[%at]{hint}{policy_} : {base}!values
    %old = amdg.buffer_atomic_rmw fadd, relaxed, gpu, %v, %p[%at] : {base}!values
    %seen = amdg.buffer_atomic_cas relaxed, gpu, %old, %v, %p[%at] : {base}!values
    %t = amdg.buffer_load_to_local %p[%at]{hint} into %to{policy_} : !tt.ptr<f32>[!offsets] -> !buffer""",
        "%p: !tt.ptr<f32>, %at: !offsets, %n: i32, %to: !buffer",
        f"""
#line = #ttg.blocked<{{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}}>
!offsets = tensor<128xi32, #line>
!values = tensor<128xf32, #line>
!buffer = {shared("128xf32", "#plain")}""",
    )


def repacked(name):
    mfma = (
        "#ttg.amd_mfma<{version = 4, warpsPerCTA = [2, 2], instrShape = [32, 32, 16], isTransposed = true}>"
    )
    source = shared("16x64xi8", SWIZZLED.replace("[0]", "[0, 1]") % "")
    result = f"tensor<32x32xi8, #ttg.dot_op<{{opIdx = 0, parent = {mfma}, kWidth = 16}}>>"
    return on_amd(f"%v = amdg.{name} %from : {source} -> {result}", f"%from: {source}").replace(
        "= 32 :", "= 64 :"
    )


def wmma(warps, shape="64x64"):
    layout = f"#ttg.amd_wmma<{{version = 3, isTranspose = true, {warps}, instrShape = [16, 16, 32]}}>"
    return on_amd(f"%zeros = arith.constant dense<0.0> : tensor<{shape}xf32, {layout}>")


BOTH_WAYS = {
    "buffer operations": {
        "3.6": buffer_operations("", " cacheModifier = cg", ""),
        "3.9": buffer_operations("!tt.ptr<f32> -> ", "", f" {{{policy('cg', 'evict_normal')}}}"),
    },
    "repacking load": {
        "3.6": repacked("local_load_packed_tranposed"),
        "3.9": repacked("local_load_packed_transposed"),
    },
    "scheduling masks": {
        "3.6": on_amd("rocdl.sched.barrier 0\n    rocdl.sched.group.barrier 264, 1, 0"),
        "3.9": on_amd("rocdl.sched.barrier none\n    rocdl.sched.group.barrier mfma_wmma|ds_read, 1, 0"),
    },
    "warps of WMMA": {
        "3.6": wmma("warpsPerCTA = [2, 2], tilesPerWarp = [1, 2]"),
        "3.7": wmma("ctaLayout = {register = [[0, 1]], warp = [[0, 2], [1, 0]]}"),
    },
    "descriptor types": {"3.4": descriptors("tensor<%s>"), "3.8": descriptors("%s")},
    "cache hints": {
        "3.4": hints(
            "cacheModifier = cv {isVolatile = true}", "evictionPolicy = evict_first cacheModifier = cs"
        ),
        "3.9": hints(
            f"{{{policy('cv', 'evict_normal')}, isVolatile = true}}", f"{{{policy('cs', 'evict_first')}}}"
        ),
    },
    "address spaces": {
        "3.4": kernel(parameters="%a: !tt.ptr<i8, 0>, %b: !tt.ptr<i8, 1>, %c: !tt.ptr<i8, 4>"),
        "3.9": kernel(
            parameters='%a: !tt.ptr<i8, "descriptor">, %b: !tt.ptr<i8, "global">, %c: !tt.ptr<i8, "constant">'
        ),
    },
    "packing": {
        "3.4": packing("unpacked = true", "#tmem", "unpacked = false"),
        "3.6": packing("colStride = 1", tmem_encoding("colStride = 2"), "colStride = 1"),
    },
    "tensor memory over CTAs": {
        "3.4": tmem_split("unpacked = true, CTASplitM = 2, CTASplitN = 2"),
        "3.6": tmem_split("colStride = 1, CTASplitM = 2, CTASplitN = 2"),
        "3.8": tmem_split("colStride = 1, CGALayout = [[0, 1], [1, 0]]"),
    },
    "tensor memory slices": {
        "3.4": tmem_slice("unpacked = true", 32, "N"),
        "3.6": tmem_slice("colStride = 1", 32, "N"),
        "3.8": tmem_slice("colStride = 1", 64, "N"),
        "3.9": tmem_slice("colStride = 1", 64, "offset"),
    },
    "layouts over CTAs": {
        "3.4": spread("CTAsPerCGA = [2, 2], CTASplitNum = [2, 1], CTAOrder = [1, 0]"),
        "3.6": spread("CGALayout = [[0, 0], [1, 0]]"),
    },
    "rank": {
        "3.4": kernel(parameters=f"%a: {shared('2x8x64xf16', NVMMA % ONE_CTA_IN_3D)}"),
        "3.6": kernel(parameters=f"%a: {shared('2x8x64xf16', NVMMA % ', rank = 3')}"),
    },
    "rank over CTAs": {
        "3.6": kernel(
            parameters=f"%a: {shared('2x8x64xf16', NVMMA % ', rank = 3, CGALayout = [[1, 0, 0]]')}", ctas=2
        ),
        "3.8": kernel(parameters=f"%a: {shared('2x8x64xf16', NVMMA % ', CGALayout = [[1, 0, 0]]')}", ctas=2),
    },
    "mbarriers over CTAs": {
        "3.5": mbarriers(1, "CTAsPerCGA = [2], CTASplitNum = [1], CTAOrder = [0]"),
        "3.6": mbarriers(1, "CGALayout = [[0]]"),
        "3.7": mbarriers(2, "CGALayout = [[1]]"),
    },
    "asynchronous MMA": {
        "3.4": mma("unpacked = true", ""),
        "3.5": mma("unpacked = true", "{is_async}"),
        "3.6": mma("colStride = 1", "{is_async}"),
    },
    "store waits": {"3.4": store_wait("tensor<%s>", ""), "3.8": store_wait("%s", ", read_only")},
    "commit tokens": {"3.4": token_group(""), "3.5": token_group("tokens")},
}


def ring_views(index, subslice, ring_shape):
    ring, slot = shared("2x128x64xf16"), shared("128x64xf16", allocation=ring_shape)
    return kernel(
        f"""%c0 = arith.constant 0 : i32
    %c64 = arith.constant 64 : i32
    %slot = {index} : {ring} -> {slot}
    %half = {subslice} : {slot} -> {shared("64x64xf16", allocation=ring_shape or ", 128x64")}""",
        f"%ring: {ring}, %i: i32",
    )


def barrier_ring(view, ring, allocation):
    ring, slot = shared(ring, "#plain"), shared("1xi64", "#plain", allocation)
    return kernel(
        f"%ring = ttg.local_alloc : () -> {ring}\n    %bar = {view} %ring[%i] : {ring} -> {slot}", "%i: i32"
    )


def tmem_copy(statement):
    source = shared("128x64xf32", NVMMA.replace("16", "32") % "")
    return kernel(
        statement % (f"{source}, {tmem('128x64xf32')}", BARRIER),
        f"%from: {source}, %to: {tmem('128x64xf32')}, %bar: {BARRIER}",
        f"#tmem = {tmem_encoding('colStride = 1')}",
    )


NEW_VIEWS = ("ttg.memdesc_index %ring[%i]", "ttg.memdesc_subslice %slot[64, 0]")
ARRIVE_AND_WAIT = kernel("ttng.cluster_arrive {relaxed = true}\n    ttng.cluster_wait", ctas=2)

# The first text must turn into the second on these releases.
BATCHED_WARPS = "ctaLayout = {warp = [[0, 0, 1], [1, 0, 0]]}"
ONE_WAY = {
    "WMMA of one warp": (
        wmma("ctaLayout = {}").replace("= 4 :", "= 1 :"),
        wmma("ctaLayout = {warp = []}").replace("= 4 :", "= 1 :"),
        ("3.7", "3.9"),
    ),
    "WMMA as it is printed": (
        wmma(BATCHED_WARPS, "2x64x64"),
        wmma(f"rank = 3, {BATCHED_WARPS}", "2x64x64"),
        ("3.7", "3.9"),
    ),
    "subview": (
        ring_views(
            "ttg.memdesc_subview %ring[%i, %c0, %c0]", "ttg.memdesc_subview %slot[%c64, %c0]", ", 2x128x64"
        ),
        ring_views(*NEW_VIEWS, ""),
        ("3.6", "3.9"),
    ),
    "ring shapes": (ring_views(*NEW_VIEWS, ", 2x128x64"), ring_views(*NEW_VIEWS, ""), ("3.6", "3.9")),
    "ring of barriers": (
        barrier_ring("ttg.memdesc_subview", "3xi64", ", 3"),
        barrier_ring("ttg.memdesc_index", "3x1xi64", ""),
        ("3.6", "3.9"),
    ),
    "barrier": (kernel("ttg.barrier local|global_write"), kernel("gpu.barrier"), ("3.4", "3.6")),
    "local barrier": (kernel("ttg.local_barrier"), kernel("ttg.barrier local"), ("3.7", "3.9")),
    "local barrier, back": (kernel("ttg.local_barrier"), kernel("gpu.barrier"), ("3.4", "3.5")),
    "cluster barrier": (
        ARRIVE_AND_WAIT,
        kernel("ttng.cluster_barrier {relaxed = true}", ctas=2),
        ("3.9", "3.9"),
    ),
    "cluster barrier, back": (
        kernel("ttng.cluster_barrier {relaxed = true}", ctas=2),
        ARRIVE_AND_WAIT,
        ("3.4", "3.7"),
    ),
    "init fence": (
        kernel("ttng.fence_mbarrier_init_release_cluster", ctas=2),
        kernel("nvvm.fence.mbarrier.init", ctas=2),
        ("3.5", "3.6"),
    ),
    "full store wait": (store_wait("%s", ""), store_wait("tensor<%s>", ""), ("3.4", "3.7")),
    "tensor memory wait": (
        kernel("ttng.tmem_wait load\n    gpu.barrier"),
        kernel("gpu.barrier"),
        ("3.4", "3.8"),
    ),
    "copy with a barrier": (
        tmem_copy("ttng.tmem_copy %%from, %%to, %%bar : %s, %s"),
        tmem_copy("ttng.tmem_copy %%from, %%to : %s\n    ttng.tc_gen5_commit %%bar : %s"),
        ("3.8", "3.9"),
    ),
    "default parameters": (
        tmem_split("colStride = 1, CGALayout = [[0, 1], [1, 0]], fp4Padded = false, twoCTAs = false"),
        tmem_split("colStride = 1, CTASplitM = 2, CTASplitN = 2"),
        ("3.6", "3.7"),
    ),
    "aliased block": (
        kernel(parameters="%d: !tt.tensordesc<!block>", aliases="!block = tensor<64xf32>"),
        kernel(parameters="%d: !tt.tensordesc<64xf32>"),
        ("3.8", "3.9"),
    ),
}
