"""The boundary between expressions and torch: what may be called, on what, and with how much memory."""

from __future__ import annotations

import functools
import operator
import re
import resource
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ttlit.base import dtypes, limits
from ttlit.base.errors import BadTest, CannotJudge, OverLimit, Problem, did_you_mean
from ttlit.header.expressions import datafiles, scaled, vocabulary
from ttlit.header.expressions.budget import Budget
from ttlit.header.expressions.creation import Creation, check_size
from ttlit.header.expressions.randomness import Stream

# One thread, so that a reference does not depend on the core count, and jobs do not fight for cores.
torch.set_num_threads(1)

_SLOW_ELEMENTS = 2**18  # a call on fewer ends soon, whatever it does
_REHEARSED_BYTES = 512 * 2**20
_PRODUCTS = re.compile(r"(linalg_)?matmul|(b?add)?b?mm|(add)?mv|einsum|tensordot|linear|conv(_transpose)?\dd")
_NUMBER_FACTS = ("bits", "eps", "max", "min", "tiny", "smallest_normal", "resolution")


@dataclass(frozen=True, eq=False)
class Descriptor:
    """What `desc(...)` gives."""

    tensor: torch.Tensor
    padding: str = "zero"
    round_f32_to_tf32: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.tensor, torch.Tensor) or self.padding not in ("zero", "nan"):
            raise BadTest(
                'write `desc(tensor)` or `desc(tensor, padding="nan")`; the IR gives the block shape'
            )


def storage_key(tensor: torch.Tensor) -> int:
    return id(tensor.untyped_storage())  # torch keeps one Python object for each live storage


def _tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item)


def _for_torch(value: Any) -> Any:
    return value.to_torch() if isinstance(value, dtypes.DType) else value


def _through_f32(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Most CPUs multiply matrices of halves many times slower, and sum them in f32 all the same."""
    types = {tensor.dtype for tensor in _tensors_in([*arguments, *keywords.values()])}
    if types not in ({torch.float16}, {torch.bfloat16}):
        return function(*arguments, **keywords)

    def wide(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(wide, value))
        return value.float() if isinstance(value, torch.Tensor) else value

    return function(*wide(arguments), **{key: wide(value) for key, value in keywords.items()}).to(*types)


def _from_torch(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return dtypes.from_torch(value) or value
    return tuple(value) if isinstance(value, torch.Size) else value


@contextmanager
def _memory_ceiling() -> Iterator[None]:
    """Makes an allocation far over the limit fail at once, whichever torch function asks for it."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    with open("/proc/self/statm") as statm:
        ceiling = int(statm.read().split()[5]) * resource.getpagesize() + limits.TENSOR_BYTES * 3 // 2
    if before[0] == resource.RLIM_INFINITY or ceiling < before[0]:
        resource.setrlimit(resource.RLIMIT_DATA, (ceiling, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def _out_of_memory(message: str) -> Problem:
    asked = re.search(r"allocate (\d+) bytes", message)
    if asked and int(asked[1]) > limits.TENSOR_BYTES:
        return OverLimit(
            f"the result is over the limit of {limits.TENSOR_BYTES >> 30} GiB; use smaller shapes"
        )
    return CannotJudge("there is not enough memory to evaluate the header; use smaller shapes")


class _Alive:
    """The bytes of the storages that still exist."""

    def __init__(self) -> None:
        self.total = 0
        self._sizes: dict[int, int] = {}

    def add(self, storage: torch.UntypedStorage) -> None:
        if id(storage) not in self._sizes:
            self._sizes[id(storage)] = storage.nbytes()
            self.total += storage.nbytes()
            weakref.finalize(storage, self._remove, id(storage))

    def _remove(self, key: int) -> None:
        self.total -= self._sizes.pop(key)


class Tensors:
    """The tensors of one variant."""

    def __init__(self, test: Path, seed: int, budget: Budget, rehearse: Callable[[], None] | None) -> None:
        """`rehearse` is called once, before they take much memory, and refuses a header past the limits."""
        self._budget = budget
        self._rehearse = rehearse
        self._alive = _Alive()
        self._test = test
        self._seed = seed
        self._streams: dict[str, Stream] = {}
        self._empty: dict[int, torch.Tensor] = {}  # held, so that no other storage gets the same key

    def _announce(self, more: int) -> None:
        if self._alive.total + more > limits.HEADER_BYTES:
            raise OverLimit(
                f"the header's tensors are over the limit of {limits.HEADER_BYTES >> 30} GiB in all; "
                "use smaller shapes, or fewer at once"
            )
        if self._alive.total + more > _REHEARSED_BYTES and (rehearse := self._rehearse):
            self._rehearse = None
            rehearse()

    def is_empty(self, tensor: torch.Tensor) -> bool:
        return storage_key(tensor) in self._empty

    def require_values(self, value: Any) -> None:
        if any(map(self.is_empty, _tensors_in(value))):
            raise BadTest(
                "this reads the values of an `empty` buffer, which has none before the launch; "
                "start it with `zeros(...)` or other values"
            )

    def apply(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
        *,
        reads: bool,
    ) -> Any:
        """Calls `function`. Unless it `reads`, its first argument may be empty, and then so is its result."""
        if any(isinstance(argument, Descriptor) for argument in arguments):
            raise BadTest("`desc(...)` must be the whole of an INPUT, OUTPUT or SCRATCH")
        if reads or function is operator.getitem:
            self.require_values([*arguments[0 if reads else 1 :], *keywords.values()])
        if _PRODUCTS.fullmatch(getattr(function, "__name__", "")):
            function = functools.partial(_through_f32, function)
        call = functools.partial(
            function, *map(_for_torch, arguments), **{k: _for_torch(v) for k, v in keywords.items()}
        )
        given = [tensor for tensor in _tensors_in([*arguments, *keywords.values()]) if not tensor.is_meta]
        is_large = sum(tensor.numel() for tensor in given) > _SLOW_ELEMENTS
        try:
            with _memory_ceiling(), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                result = self._budget.abandonable(call) if is_large else call()
        except (RuntimeError, MemoryError) as error:
            if isinstance(error, MemoryError) or "allocate memory" in str(error) or "bad_alloc" in str(error):
                raise _out_of_memory(str(error)) from None
            if "not implemented for" in str(error) or "Promotion for" in str(error):
                raise BadTest(f"{error}; cast first, as in `x.float()` or `x.long()`") from None
            raise
        sources = [*arguments[:1], keywords.get("input")]
        for tensor in _tensors_in(result):
            check_size(tensor.numel(), tensor.dtype)
            self._alive.add(tensor.untyped_storage())
            self._announce(0)
            if not reads and any(map(self.is_empty, _tensors_in(sources))):
                self._empty[storage_key(tensor)] = tensor
        return _from_torch(result)

    def attribute(self, base: Any, name: str) -> Any:
        known: Sequence[str] = ()
        if isinstance(base, torch.Tensor):
            known = sorted(vocabulary.TENSOR_ATTRIBUTES)
            if name in vocabulary.METHODS:
                raise BadTest(f"`.{name}` is a method; call it as `.{name}(...)`")
        elif isinstance(base, torch.finfo | torch.iinfo):
            known = _NUMBER_FACTS
        elif isinstance(base, tuple):
            known = getattr(type(base), "__match_args__", ())  # `.values` and `.indices` of torch's results
        if name not in known:
            raise BadTest(f"a header cannot use `.{name}` on this value{did_you_mean(name, known)}")
        return "cpu" if name == "device" else _from_torch(getattr(base, name))

    def method(
        self, base: Any, name: str, arguments: list[Any], keywords: dict[str, Any], stream: str
    ) -> Any:
        if not isinstance(base, torch.Tensor):
            raise BadTest(f"`.{name}()` needs a tensor, not `{base!r}`; wrap it in `tensor(...)`")
        if name.startswith("new_"):
            return self.function("torch", name[4:], arguments, {"dtype": base.dtype} | keywords, stream)
        if name == "to":
            arguments = [argument for argument in arguments if not isinstance(argument, str)]
        if name in ("cuda", "cpu") or (name == "to" and not arguments and not keywords):
            return base
        if name == "tolist" and base.numel() > limits.SEQUENCE_ITEMS:
            raise BadTest(f"a list is limited to {limits.SEQUENCE_ITEMS:,} items; keep the tensor")
        if not hasattr(torch.Tensor, name):
            raise BadTest(f"`{name}` is no method; write `{name}(...)`")
        reads = name not in vocabulary.SHAPE_ONLY
        return self.apply(getattr(torch.Tensor, name), [base, *arguments], keywords, reads=reads)

    def function(
        self, path: str, name: str, arguments: list[Any], keywords: dict[str, Any], stream: str
    ) -> Any:
        if path == "torch" and name in vocabulary.CREATION:
            return self._create(name, arguments, keywords, stream)
        if name == "desc":
            return Descriptor(*arguments, **keywords)
        if name == "load":
            return datafiles.load(self._test, *arguments, **keywords)
        if name in vocabulary.HELPERS and hasattr(scaled, name):
            return self.apply(getattr(scaled, name), arguments, keywords, reads=True)
        if name in ("max", "min") and len(arguments) == 2 and not isinstance(arguments[0], torch.Tensor):
            return self.apply(max if name == "max" else min, arguments, keywords, reads=True)
        if keywords.get("dropout_p") or (name == "scaled_dot_product_attention" and any(arguments[4:5])):
            raise BadTest("dropout is not reproducible; multiply by a mask made with `rand`")
        if keywords.get("inplace") or (path.endswith("functional") and arguments and name != "one_hot"):
            # These can work in place, through a flag that has no fixed position.
            self.require_values([*arguments, *keywords.values()])
            arguments = [a.clone() if isinstance(a, torch.Tensor) else a for a in arguments]
            keywords = {k: v.clone() if isinstance(v, torch.Tensor) else v for k, v in keywords.items()}
        function = functools.reduce(getattr, [*path.split(".")[1:], name], torch)
        assert callable(function)
        reads = path != "torch" or name not in vocabulary.SHAPE_ONLY
        return self.apply(function, arguments, keywords, reads=reads)

    def _create(self, name: str, arguments: list[Any], keywords: dict[str, Any], stream: str) -> Any:
        def random_stream() -> Stream:
            if not stream:
                raise BadTest("random values take their seed from a name; define them in a LET or an INPUT")
            if stream not in self._streams:
                self._streams[stream] = Stream(self._seed, stream)
            return self._streams[stream]

        creation = Creation(random_stream, self._announce)
        keywords = {key: value for key, value in keywords.items() if value is not None}
        if not isinstance(_for_torch(keywords.get("dtype", torch.float32)), torch.dtype):
            raise BadTest(f"`dtype` takes a type such as f32, not `{keywords['dtype']!r}`")
        if name.endswith("_like"):
            if not arguments or not isinstance(arguments[0], torch.Tensor):
                raise BadTest(f"`{name}` takes a tensor first")
            function = functools.partial(creation.like, name.removesuffix("_like"), arguments.pop(0))
        else:
            function = getattr(creation, name)
        result = self.apply(function, arguments, keywords, reads=True)
        if name.startswith("empty"):
            self._empty[storage_key(result)] = result
        return result
