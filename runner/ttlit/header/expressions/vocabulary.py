"""Every name that an expression can use. What is not listed cannot be reached."""

from __future__ import annotations

import keyword
import math
import re
from collections.abc import Iterable

from ttlit.base.dtypes import DTYPES_BY_ANY_NAME, OTHER_SPELLINGS
from ttlit.base.errors import did_you_mean


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


CONSTANTS = {"nan": math.nan, "inf": math.inf, "pi": math.pi, "true": True, "false": False, "null": None}
HOST_NAMES = _words("target num_sms triton_version")

# Both functions and methods in torch, where torch has them.
PURE = _words("""
    abs absolute acos acosh add addbmm addcdiv addcmul addmm addmv addr all allclose amax amin aminmax any
    arccos arccosh arcsin arcsinh arctan arctan2 arctanh argmax argmin argsort argwhere asin asinh atan atan2
    atanh atleast_1d atleast_2d atleast_3d baddbmm bincount bitwise_and bitwise_left_shift bitwise_not
    bitwise_or bitwise_right_shift bitwise_xor block_diag bmm broadcast_shapes broadcast_tensors bucketize
    cartesian_prod cat cdist ceil chain_matmul clamp clamp_max clamp_min clip column_stack concat concatenate
    conv1d conv2d conv3d copysign corrcoef cos cosh count_nonzero cov cross cummax cummin cumprod cumsum
    cumulative_trapezoid deg2rad det diag diag_embed diagflat diagonal_scatter diff digamma dist div divide
    dot dstack einsum eq equal erf erfc erfinv exp exp2 expm1 fix flip fliplr flipud float_power floor
    floor_divide fmax fmin fmod frac frexp gather gcd ge greater greater_equal gt heaviside histc histogram
    hstack hypot i0 index_add index_copy index_fill index_put index_reduce index_select inner inverse isclose
    isfinite isin isinf isnan isneginf isposinf kron kthvalue lcm ldexp le lerp less less_equal lgamma log
    log10 log1p log2 log_softmax logaddexp logaddexp2 logcumsumexp logical_and logical_not logical_or
    logical_xor logit logsumexp lt masked_fill masked_scatter masked_select matmul matrix_power max maximum
    mean median meshgrid min minimum mm mode msort mul multiply mv nan_to_num nanmean nanmedian nansum ne neg
    negative nextafter nonzero norm not_equal outer positive pow prod promote_types quantile rad2deg
    reciprocal relu remainder repeat repeat_interleave result_type roll rot90 round rsqrt rsub scatter
    scatter_add scatter_reduce searchsorted select_scatter sgn sigmoid sign signbit sin sinc sinh
    slice_scatter softmax sort sqrt square stack std std_mean sub subtract sum sum_to_size take
    take_along_dim tan tanh tensordot tile topk trace trapezoid tril tril_indices triu triu_indices
    true_divide trunc unique unique_consecutive unravel_index vander var var_mean vdot vstack where xlogy
    item tolist
""")
# These rearrange or describe a tensor and never look at its values, so they also apply to `empty`.
SHAPE_ONLY = _words("""
    as_strided broadcast_to chunk clone contiguous cpu cuda detach diagonal dim dsplit element_size expand
    expand_as flatten hsplit is_contiguous is_floating_point moveaxis movedim narrow ndimension nelement
    numel permute ravel reshape reshape_as select size split squeeze storage_offset stride swapaxes swapdims
    t tensor_split transpose unbind unflatten unfold unsqueeze view view_as vsplit
    to type_as bfloat16 bool byte char double float half int long short
""")
TENSOR_ATTRIBUTES = _words("T mT shape ndim dtype device itemsize nbytes")
METHODS = PURE | SHAPE_ONLY | _words("new_zeros new_ones new_full new_empty new_tensor")

CREATION = _words("""
    arange as_tensor empty empty_strided eye full linspace logspace ones rand randint randn randperm tensor
    zeros empty_like full_like ones_like rand_like randint_like randn_like zeros_like
""")
HELPERS = _words("desc load pack_fp4 unpack_fp4 to_e8m0 from_e8m0 finfo iinfo Size")
PLAIN = _words("cdiv next_power_of_2 len range tuple list sorted reversed zip enumerate divmod")

_FUNCTIONAL = _words("""
    avg_pool1d avg_pool2d batch_norm binary_cross_entropy celu conv1d conv2d conv3d conv_transpose1d
    conv_transpose2d cosine_similarity cross_entropy elu embedding gelu glu group_norm hardsigmoid hardswish
    hardtanh interpolate l1_loss layer_norm leaky_relu linear log_softmax logsigmoid max_pool1d max_pool2d
    mish mse_loss nll_loss normalize one_hot pad relu relu6 rms_norm scaled_dot_product_attention selu
    sigmoid silu softmax softmin softplus softsign tanh unfold
""")
_SPECIAL = _words("""
    bessel_j0 bessel_j1 bessel_y0 bessel_y1 digamma entr erf erfc erfcx erfinv exp2 expit expm1 gammaln i0
    i0e i1 i1e log1p log_ndtr log_softmax logit logsumexp ndtr ndtri sinc softmax xlog1py xlogy
""")
_LINALG = _words(
    "cholesky cross det inv matmul matrix_norm multi_dot norm solve solve_triangular vector_norm"
)
MATH = _words("""
    acos asin atan atan2 ceil copysign cos cosh erf exp floor fmod gcd isfinite isinf isnan lcm ldexp log
    log10 log1p log2 pow prod sin sinh sqrt tan tanh trunc
""")

_METHOD_ONLY = _words("""
    item tolist repeat sum_to_size contiguous cpu cuda dim element_size expand expand_as is_contiguous
    ndimension nelement reshape_as size storage_offset stride unfold view view_as to type_as bfloat16 bool
    byte char double float half int long short
""")
FUNCTIONS = (PURE | SHAPE_ONLY) - _METHOD_ONLY | CREATION | HELPERS | PLAIN

# Dotted prefixes, and the functions under each. The bare names are those of "torch".
NAMESPACES = {
    "torch": FUNCTIONS,
    "torch.nn": frozenset[str](),
    "torch.nn.functional": _FUNCTIONAL,
    "torch.special": _SPECIAL,
    "torch.linalg": _LINALG,
    "math": MATH,
    "triton": _words("cdiv next_power_of_2"),
}
BARE_NAMESPACES = {name: name for name in ("torch", "math", "triton")} | {
    "F": "torch.nn.functional",
    "nn": "torch.nn",
    "special": "torch.special",
    "linalg": "torch.linalg",
}

# A test may name a buffer `sum` or `float`, but not one of these.
RESERVED = (
    frozenset(CONSTANTS) - {"pi"}
    | HOST_NAMES
    | {"torch"}
    | {name for name, dtype in DTYPES_BY_ANY_NAME.items() if name == dtype.name}
)
CALLABLE = FUNCTIONS | _FUNCTIONAL - {"unfold"} | _words("float int bool")
VALUES = frozenset(CONSTANTS) | HOST_NAMES | frozenset(DTYPES_BY_ANY_NAME) | frozenset(BARE_NAMESPACES)


def bare_function_namespace(name: str) -> str:
    return "torch" if name in FUNCTIONS else "torch.nn.functional"


def is_bare_word(text: str) -> bool:
    """Whether `-D NAME=text` takes the text as a string without quotes."""
    is_word = bool(re.fullmatch(r"[A-Za-z_][\w.]*", text, re.A))
    return is_word and text.split(".")[0] not in VALUES and not keyword.iskeyword(text)


def suggestion(name: str, defined: Iterable[str] = ()) -> str:
    """What to append to the message on an unknown name."""
    if name in OTHER_SPELLINGS:
        return f"; did you mean `{OTHER_SPELLINGS[name]}`?"
    return did_you_mean(name, [*defined, *VALUES])
