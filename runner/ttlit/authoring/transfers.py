"""Writes the IR that moves a value of any type from or to a buffer in global memory."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence

from ttlit.base.errors import BadTest
from ttlit.ir import scanner
from ttlit.ir.model import Module
from ttlit.ir.types import Type

_WARP = 32
_TMEM_LANES = 128
_STORED_AS = {"i1": "i8", "index": "i32"}


def stored_element(type_: Type) -> Type:
    return Type(_STORED_AS.get(type_.element.text, type_.element.text))


def is_memory(type_: Type) -> bool:
    return type_.kind == "!ttg.memdesc"


def _parts(type_: Type) -> list[str]:
    return scanner.split_commas(type_.text[len(type_.kind) + 1 : -1]) if "<" in type_.text else []


def _layout(type_: Type) -> str:
    return "".join(_parts(type_)[1:2]) if type_.is_tensor or is_memory(type_) else ""


def _tensor(shape: Sequence[int], element: object, layout: str) -> Type:
    return Type(f"tensor<{''.join(f'{size}x' for size in shape)}{element}{layout and ', '}{layout}>")


class Transfers:
    """Its `offsets` must come before all its `lines`, so that every block can use them."""

    def __init__(self, code: str, module: Module) -> None:
        self.lines: list[str] = []
        self.offsets: list[str] = []
        self._warps = int(module.root.attributes.get("ttg.num-warps", "4").split()[0])
        self._lanes = int(module.root.attribute("ttg.threads-per-warp", _WARP))
        self._taken = set(re.findall(r"%([\w$.-]+)", code))
        # Tensor memory fits few layouts, and one that the function uses with it is among them.
        self._register_layouts = {
            memory.type: _layout(values.type)
            for each in module.body()
            if each.name in ("ttng.tmem_load", "ttng.tmem_store", "ttng.tmem_alloc")
            for memory, values in itertools.permutations((*each.operands, *each.results), 2)
            if is_memory(memory.type) and values.type.is_tensor and values.type.shape == memory.type.shape
        }
        self._known: dict[Type, str] = {}

    def fresh(self, stem: str) -> str:
        stem = re.sub(r"\W", "_", stem.lstrip("%"), flags=re.A)
        stem = stem if stem[:1].isalpha() else f"v{stem}"
        names = (f"{stem}_{number}" if number else stem for number in itertools.count())
        self._taken.add(name := next(name for name in names if name not in self._taken))
        return f"%{name}"

    def _define(self, stem: str, operation: str, lines: list[str] | None = None) -> str:
        name = self.fresh(stem)
        (self.lines if lines is None else lines).append(f"{name} = {operation}")
        return name

    def _row_major(self, like: Type) -> tuple[str, Type]:
        """Each element's offset, made in the layout itself, so that the test gains no conversion."""
        shape, layout = like.shape, _layout(like)
        whole = _tensor(shape, "i32", layout)
        if whole not in self._known:
            total = ""
            for axis in range(len(shape)):
                term = self._coordinates(shape, axis, layout)
                if total:
                    size = self._define(
                        "size", f"arith.constant dense<{shape[axis]}> : {whole}", self.offsets
                    )
                    total = self._define("start", f"arith.muli {total}, {size} : {whole}", self.offsets)
                    term = self._define("offsets", f"arith.addi {total}, {term} : {whole}", self.offsets)
                total = term
            self._known[whole] = total or self._define(
                "zero", f"arith.constant dense<0> : {whole}", self.offsets
            )
        return self._known[whole], whole

    def _coordinates(self, shape: Sequence[int], axis: int, layout: str) -> str:
        added = [other for other in range(len(shape)) if other != axis]
        layouts = [layout]
        for other in reversed(added):
            layouts.insert(0, layout and f"#ttg.slice<{{dim = {other}, parent = {layouts[0]}}}>")
        sizes, bounds = [shape[axis]], f"{{start = 0 : i32, end = {shape[axis]} : i32}}"
        type_ = _tensor(sizes, "i32", layouts[0])
        value = self._define("range", f"tt.make_range {bounds} : {type_}", self.offsets)
        for other, wider in zip(added, layouts[1:], strict=True):
            sizes.insert(other, 1)
            narrow, type_ = type_, _tensor(sizes, "i32", wider)
            expansion = f"tt.expand_dims {value} {{axis = {other} : i32}} : {narrow} -> {type_}"
            value = self._define("line", expansion, self.offsets)
        if (whole := _tensor(shape, "i32", layout)) != type_:
            value = self._define("grid", f"tt.broadcast {value} : {type_} -> {whole}", self.offsets)
        return value

    def addresses(self, base: str, pointer: Type, like: Type, name: str = "") -> tuple[str, Type]:
        """Consecutive addresses from `base`, in the shape and layout of `like`."""
        if not like.is_tensor:
            return base, pointer
        (offsets, offset_type), pointers = self._row_major(like), _tensor(like.shape, pointer, _layout(like))
        bases = self._define(f"{base}_base", f"tt.splat {base} : {pointer} -> {pointers}")
        name = name or self.fresh(f"{base}_each")
        self.lines.append(f"{name} = tt.addptr {bases}, {offsets} : {pointers}, {offset_type}")
        return name, pointers

    def load(self, name: str, type_: Type, base: str) -> None:
        if is_memory(type_):
            return self._fill(name, type_, base)
        stored = type_.with_element(stored_element(type_))
        addresses, pointers = self.addresses(base, Type(f"!tt.ptr<{stored.element}>"), type_)
        loaded = name if stored == type_ else self.fresh(f"{name}_stored")
        self.lines.append(f"{loaded} = tt.load {addresses} : {pointers}")
        if stored != type_:
            cast = "arith.trunci" if type_.element.bits == 1 else "arith.index_cast"
            self.lines.append(f"{name} = {cast} {loaded} : {stored} to {type_}")

    def store(self, value: str, type_: Type, base: str) -> None:
        if is_memory(type_):
            return self._read_back(value, type_, base)
        if (stored := type_.with_element(stored_element(type_))) != type_:
            cast = "arith.extui" if type_.element.bits == 1 else "arith.index_cast"
            value = self._define(f"{value}_stored", f"{cast} {value} : {type_} to {stored}")
        addresses, pointers = self.addresses(base, Type(f"!tt.ptr<{stored.element}>"), type_)
        self.lines.append(f"tt.store {addresses}, {value} : {pointers}")

    def _fill(self, name: str, memory: Type, base: str) -> None:
        if any(re.fullmatch(r"[\dx]+", part) for part in _parts(memory)[2:]):
            raise BadTest(f"`{name}` is a view of memory that only its caller knows")
        allocate = "ttng.tmem_alloc" if _is_tensor_memory(memory) else "ttg.local_alloc"
        if _slot_type(memory) == memory:
            registers, values = self._registers_for(memory), self.fresh(f"{name}_values")
            self.load(values, registers, base)
            self.lines.append(f"{name} = {allocate} {values} : ({registers}) -> {memory}")
            return
        self.lines.append(f"{name} = {allocate} : () -> {memory}")
        for slot, slot_type, start in self._slots(name, memory, base):
            registers, values = self._registers_for(slot_type), self.fresh(f"{name}_values")
            self.load(values, registers, start)
            operands = f"ttg.local_store {values}, {slot}"
            if _is_tensor_memory(memory):
                operands = f"ttng.tmem_store {values}, {slot}, {self._define('on', 'arith.constant true')}"
            self.lines.append(f"{operands} : {registers} -> {slot_type}")

    def _read_back(self, value: str, memory: Type, base: str) -> None:
        read = "ttng.tmem_load" if _is_tensor_memory(memory) else "ttg.local_load"
        whole = [(value, memory, base)]
        for slot, type_, start in whole if _slot_type(memory) == memory else self._slots(value, memory, base):
            registers = self._registers_for(type_)
            self.store(
                self._define(f"{value}_values", f"{read} {slot} : {type_} -> {registers}"), registers, start
            )

    def _slots(self, name: str, ring: Type, base: str) -> list[tuple[str, Type, str]]:
        """Each buffer of a ring, its type, and where in global memory it starts."""
        slots, type_ = [], _slot_type(ring)
        for number in range(ring.shape[0]):
            index = self._define("slot", f"arith.constant {number} : i32")
            offset = self._define("skip", f"arith.constant {number * math.prod(type_.shape)} : i32")
            slot = self._define(f"{name}_slot", f"ttg.memdesc_index {name}[{index}] : {ring} -> {type_}")
            start = f"tt.addptr {base}, {offset} : !tt.ptr<{stored_element(ring)}>, i32"
            slots.append((slot, type_, self._define(f"{base}_slot", start)))
        return slots

    def _registers_for(self, memory: Type) -> Type:
        shape, rank = memory.shape, len(memory.shape)
        if own := self._register_layouts.get(memory):
            return _tensor(shape, memory.element, own)
        order = list(reversed(range(rank)))
        if _is_tensor_memory(memory):  # each thread has a row, and groups of four warps share its columns
            groups = max(self._warps * _WARP // _TMEM_LANES, 1)
            each, lanes, warps = [1, max(shape[-1] // groups, 1)], [_WARP, 1], [self._warps // groups, groups]
            order.reverse()
        else:
            each, lanes = [1] * rank, _spread(self._lanes, shape)
            warps = _spread(self._warps, [max(size // n, 1) for size, n in zip(shape, lanes, strict=True)])
        cluster = re.search(r", CGALayout = \[.*?\]\]", _layout(memory))
        fields = f"sizePerThread = {each}, threadsPerWarp = {lanes}, warpsPerCTA = {warps}, order = {order}"
        return _tensor(shape, memory.element, f"#ttg.blocked<{{{fields}{cluster[0] if cluster else ''}}}>")


def _spread(count: int, shape: Sequence[int]) -> list[int]:
    """Fills the last dimension first, and gives the first what is left."""
    shares: list[int] = []
    for size in reversed(shape[1:]):
        shares.insert(0, min(count, size))
        count //= shares[0]
    return [count, *shares]


def _is_tensor_memory(memory: Type) -> bool:
    return "#ttng.tensor_memory" in _parts(memory)


def _slot_type(memory: Type) -> Type:
    """A ring has one more dimension than its layout. For other memory, this is the type itself."""
    fields = memory.layout.fields if memory.layout else {}
    rank = len(fields.get("order") or fields.get("CGALayout", [()])[0]) or fields.get("rank", 2)
    is_ring = len(memory.shape) > rank
    return Type(re.sub(r"<\d+x", "<", memory.text, count=1)) if is_ring else memory
