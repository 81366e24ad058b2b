"""A kernel under construction: its arguments, its open blocks, and the features that are on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from ttlit.base.targets import Target
from ttlit.fuzz.dice import Dice
from ttlit.fuzz.generation import configuration
from ttlit.fuzz.generation.forms import I32, Form, Term, plain, term
from ttlit.ir.model import Block, Operation, Region, Value

Property = int | bool | str
Step = Callable[["Builder", Term], Term | None]  # None, with nothing emitted, where it does not apply

_PREDICATES = {
    "arith.cmpi": ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"),
    "arith.cmpf": ("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult"),
}


@dataclass(frozen=True)
class Position:
    """A scalar that is at least 0 and less than `count`, such as a loop's index."""

    value: Term
    count: int


@dataclass
class Frame:
    """A block that is still open."""

    is_isolated: bool = False  # a function's or a partition's, which has constants of its own
    position: Position | None = None
    trips: int | None = None  # the most, if this is the body of an `scf.for`
    operations: list[Operation] = field(default_factory=list)
    data: list[Term] = field(default_factory=list)  # tensors that later steps may use again
    carried: list[tuple[Term, Term, Term]] = field(default_factory=list)  # first, current and next values
    constants: dict[object, Term] = field(default_factory=dict)

    def region(self, arguments: Sequence[Value] = ()) -> Region:
        return (Block("^bb0", tuple(arguments), tuple(self.operations)),)


@dataclass(frozen=True)
class Argument:
    role: str
    value: Term
    contents: str  # an expression of the header
    hints: tuple[str, ...]
    number: int | None = None  # of a scalar


class Builder:
    def __init__(
        self, seed: int, target: Target, release: tuple[int, ...], steps: Mapping[str, Step]
    ) -> None:
        """The release may decide a spelling, and never a choice."""
        self.dice, self.target, self.release, self._steps = Dice(seed), target, release, steps
        themes = {name: each.weight for name, each in configuration.THEMES.items() if each.where(target)}
        self.theme_name = self.dice.weighted(themes)
        self.theme = configuration.THEMES[self.theme_name]
        self.features = set(self.theme.features) | {
            name
            for name, feature in configuration.FEATURES.items()
            if self.dice.chance(feature.on)
            and feature.stage in ("", self.theme.stage)
            and feature.where(target)
        }
        self.traits = {f"theme={self.theme_name}"}
        self.warps = self.dice.pick(self.theme.warps)
        self.arguments: list[Argument] = []
        self.functions: list[Operation] = []  # that the kernel calls
        self.frames = [Frame(is_isolated=True)]
        self.steps_left = configuration.MOST_STEPS
        self.programs = self.dice.pick(configuration.PROGRAMS)
        self.program = self.emit("tt.get_program_id", [], I32, axis=0)

    @property
    def has_layouts(self) -> bool:
        return self.theme.stage == "ttgir"

    @property
    def threads(self) -> int:
        return self.warps * self.target.warp_size

    @property
    def is_nested(self) -> bool:
        """Steps in a loop or a branch keep their value's shape, so that it can be yielded."""
        return len(self.frames) > 1

    def uses(self, feature: str) -> bool:
        """Whether to take this opportunity. Ask last, since a yes is recorded as a trait."""
        is_used = feature in self.features and self.dice.chance(configuration.FEATURES[feature].used)
        if is_used:
            self.traits.add(feature)
        return is_used

    @contextmanager
    def without(self, *features: str) -> Iterator[None]:
        before, self.features = self.features, self.features - set(features)
        yield
        self.features = before

    def take(self, step: str, value: Term) -> Term | None:
        if result := self._steps[step](self, value):
            self.traits.update(filter(None, [configuration.STEPS[step][1]]))
            self.frames[-1].data.append(value)
        return result

    def grow(self, value: Term, count: int = 1) -> Term:
        """Applies that many random steps, or as many as the kernel still has room for."""
        for _ in range(count):
            weights = {
                name: weight
                for name, (weight, feature) in configuration.STEPS.items()
                if not feature or feature in self.features
            }
            self.steps_left -= 1
            while self.steps_left >= 0:
                name = self.dice.weighted(weights)
                if result := self.take(name, value):
                    value = result
                    break
                del weights[name]
        return value

    def grow_in_shape(self, value: Term, count: int = 1) -> Term:
        with self.inside(Frame(operations=self.frames[-1].operations)):  # the same block, but nested
            return self.grow(value, count)

    # Blocks

    @contextmanager
    def inside(self, frame: Frame) -> Iterator[Frame]:
        self.frames.append(frame)
        yield frame
        self.frames.pop()

    @contextmanager
    def outside(self, levels: int) -> Iterator[None]:
        """Emits before the operations that are being built, that many blocks further out."""
        before, self.frames = self.frames, self.frames[: len(self.frames) - levels]
        yield
        self.frames = before

    @property
    def depth(self) -> int:
        """The number of open blocks inside the function or the partition."""
        return next(index for index, frame in enumerate(reversed(self.frames)) if frame.is_isolated)

    def earlier(self, shape: tuple[int, ...]) -> list[Term]:
        visible = self.frames[len(self.frames) - 1 - self.depth :]
        return [value for frame in visible for value in frame.data if value.form.shape == shape]

    def positions(self) -> list[Position]:
        loops = [frame.position for frame in self.frames if frame.position]
        return [Position(self.program, self.programs), *loops]

    def once(self, key: object, make: Callable[[], Term]) -> Term:
        """Something that depends on no loop or branch, and so is made before them all."""
        with self.outside(self.depth):
            known = self.frames[-1].constants
            if key not in known:
                known[key] = make()
            return known[key]

    # Operations

    def operation(
        self,
        name: str,
        operands: Sequence[Value],
        forms: Sequence[Form] = (),
        regions: Sequence[Region] = (),
        attributes: Mapping[str, Property] | None = None,
        **properties: Property,
    ) -> list[Term]:
        results = [term(form) for form in forms]
        spelled = _spelled(properties), _spelled(attributes or {})
        made = Operation(name, tuple(operands), tuple(results), *spelled, tuple(regions))
        self.frames[-1].operations.append(made)
        return results

    def emit(self, name: str, operands: Sequence[Value], form: Form, **properties: Property) -> Term:
        return self.operation(name, operands, [form], (), None, **properties)[0]

    def do(self, name: str, *operands: Value, **properties: Property) -> None:
        self.operation(name, operands, (), (), None, **properties)

    def apply(self, name: str, first: Term, *others: Term | int) -> Term:
        """An operation whose operands and result have one type. `arith.` may be left out."""
        operands = [self.constant(first.form, each) if isinstance(each, int) else each for each in others]
        return self.emit(name if "." in name else f"arith.{name}", [first, *operands], first.form)

    def compare(self, predicate: str, left: Term, right: Term | int) -> Term:
        name = "arith.cmpf" if left.form.is_float else "arith.cmpi"
        operands = [left, self.constant(left.form, right) if isinstance(right, int) else right]
        number = _PREDICATES[name].index(predicate)
        return self.emit(name, operands, left.form.but(dtype="i1"), predicate=f"{number} : i64")

    def select(self, condition: Term, chosen: Term, other: Term) -> Term:
        return self.emit("arith.select", [condition, chosen, other], chosen.form)

    def constant(self, form: Form, number: int) -> Term:
        literal = f"{number}.0" if form.is_float else str(number)
        if form.bits == 1:
            literal = "true" if number else "false"
        if form.shape or form.bits > 1:
            literal = f"dense<{literal}> : {form}" if form.shape else f"{literal} : {form}"
        return self.once(literal, lambda: self.emit("arith.constant", [], form, value=literal))

    def splat(self, scalar: Term, like: Form) -> Term:
        return self.emit("tt.splat", [scalar], like.but(dtype=scalar.form.dtype)) if like.shape else scalar

    def spread(self, value: Term, axis: int, like: Form) -> Term:
        """Undoes a reduction of `like` along that axis, by repeating the value."""
        if not value.form.shape:
            return self.splat(value, like)
        like = like.but(dtype=value.form.dtype)
        thin = self.emit("tt.expand_dims", [value], like.with_side(axis, 1), axis=axis)
        return self.broadcast(thin, like.shape)

    def broadcast(self, value: Term, shape: tuple[int, ...]) -> Term:
        if value.form.shape == shape:
            return value
        return self.emit("tt.broadcast", [value], value.form.but(shape=shape))

    def move(self, value: Term, layout: str) -> Term:
        if value.form.layout == layout:
            return value
        return self.emit("ttg.convert_layout", [value], value.form.but(layout=layout))

    # Arguments

    def argument(self, role: str, type_: str, dtype: str, contents: str, hints: Sequence[str] = ()) -> Term:
        value = term(plain(type_), f"{role.lower()}{len(self.arguments)}_{dtype}")
        self.arguments.append(Argument(role, value, contents, tuple(hints)))
        return value

    def buffer(self, role: str, dtype: str, contents: str, *, is_aligned: bool = False) -> Term:
        is_aligned = is_aligned or self.dice.chance(configuration.DIVISIBILITY_HINTS)
        hints = ["tt.divisibility = 16 : i32"] if is_aligned else []
        hints += ["tt.pointer_range = 32 : i32"] if self.uses("pointer_range") else []
        return self.argument(role, f"!tt.ptr<{dtype}>", dtype, contents, hints)

    def parameter(self, number: int) -> Term:
        """A number that the compiler does not know."""
        is_hinted = number % 16 == 0 and self.dice.chance(configuration.DIVISIBILITY_HINTS)
        value = term(I32, f"n{len(self.arguments)}")
        hints = ("tt.divisibility = 16 : i32",) if is_hinted else ()
        self.arguments.append(Argument("INPUT", value, str(number), hints, number))
        return value

    def number(self, number: int, unknown: float = 0.5) -> Term:
        return self.parameter(number) if self.dice.chance(unknown) else self.constant(I32, number)


def captured(frames: Sequence[Frame]) -> tuple[list[Value], list[Region]]:
    """What isolated blocks use from outside, and their regions, each of which takes all of that."""
    inside = [op for frame in frames for top in frame.operations for op in top.walk()]
    defined = {value for op in inside for value in op.results}
    defined |= {value for op in inside for block in op.blocks for value in block.arguments}
    captures = list(dict.fromkeys(value for op in inside for value in op.operands if value not in defined))
    regions: list[Region] = []
    for frame in frames:
        own = {value: Value(value.type) for value in captures}
        regions.append(
            (Block("^bb0", tuple(own.values()), tuple(op.substituted(own) for op in frame.operations)),)
        )
    return captures, regions


def _spelled(properties: Mapping[str, Property]) -> dict[str, str]:
    def text(value: Property) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        return f"{value} : i32" if isinstance(value, int) else value

    return {key: text(value) for key, value in properties.items()}
