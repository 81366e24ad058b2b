"""Lists a file's variants, and applies `--target` and `-D` to them."""

from __future__ import annotations

import ast
import functools
import itertools
import math
import os
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ttlit.base import dtypes, limits
from ttlit.base.errors import BadTest, did_you_mean
from ttlit.base.targets import DEFAULT_TARGET, Target, parse_target
from ttlit.header import features, liveness
from ttlit.header.expressions import syntax, vocabulary
from ttlit.header.model import Case, Param, TestFile
from ttlit.header.scope import HostFacts, Scope, constant_text
from ttlit.ir import scanner

_sound: deque[object] = deque(maxlen=64)


class NoVariantChosen(BadTest):
    """The file is sound, but the flags leave none of its variants."""


def module_target(file: TestFile) -> tuple[Target, int] | None:
    found = scanner.module_attribute(scanner.without_comments(file.text), "ttg.target")
    if not found or "${" in found[0]:
        return None
    text, line = found
    if not text.startswith(("cuda:", "hip:")):
        raise BadTest(f'ttlit runs targets such as "cuda:90" and "hip:gfx942", not "{text}"', line)
    return parse_target(text.replace("cuda:", "sm_"), line), line


def list_cases(
    file: TestFile,
    host: HostFacts,
    target: Target | None = None,
    defines: Mapping[str, str] | None = None,
    *,
    retarget: bool = False,
) -> list[Case]:
    features.require_known(file, host)
    declared = declared_targets(file)
    targets = declared or (target or host.default_target(),)
    # Once for each process, or lit's cost would be quadratic in a file's variants.
    if (key := (file.text, os.path.abspath(file.path), targets)) not in _sound:
        _require_few(targets, file.params)
        variants = functools.partial(declared_scopes, file, host, targets[0])
        liveness.require_live(file, variants, has_own_targets=bool(declared))
        _sound.append(key)

    is_portable = file.stage == "ttir" and not module_target(file)
    if target and target not in targets and not (retarget and is_portable):
        line = file.line_of("TARGETS") or (module_target(file) or (None, None))[1]
        listed = ", ".join(map(str, targets))
        hint = "; --retarget runs it anyway" if is_portable else "; only TTIR can be retargeted" * retarget
        raise NoVariantChosen(f"--target {target} chooses no variant; the file has {listed}{hint}", line)
    values = {name: define_text(file, name, text) for name, text in (defines or {}).items()}
    params = tuple(_narrow(param, values) for param in file.params)
    lets = {d.name: values[d.name] for d in file.definitions if d.name in values}
    cases = [scope.case for scope in _scopes(file, (target,) if target else targets, params, lets, host)]
    if not cases:
        raise NoVariantChosen("SKIP drops every variant that the flags choose", file.line_of("SKIP"))
    return cases


def declared_scopes(file: TestFile, host: HostFacts, chosen: Target, seed: int = 0) -> Iterator[Scope]:
    """Every variant that the file itself lists. One with no targets has those of here and of the default."""
    targets = declared_targets(file) or tuple(dict.fromkeys((chosen, DEFAULT_TARGET)))
    return _scopes(file, targets, file.params, {}, host, seed)


def declared_targets(file: TestFile) -> tuple[Target, ...]:
    in_module = module_target(file)
    if in_module and file.targets not in ((), in_module[:1]):
        raise BadTest(
            f"TARGETS contradicts the module's `ttg.target` on line {in_module[1]}, which is {in_module[0]}; "
            'remove one, or write `ttg.target = "cuda:${target[3:]}"`',
            file.line_of("TARGETS"),
        )
    return in_module[:1] if in_module else file.targets


def overridden(case: Case, values: Mapping[str, str]) -> Case:
    return replace(case, values=tuple((dict(case.values) | dict(values)).items()))


def define_text(file: TestFile, name: str, text: str) -> str:
    """What `-D name=text` gives the name, as an expression."""
    params = [known for param in file.params for known in param.names]
    lets = [definition.name for definition in file.definitions if definition.role == "LET"]
    if name not in (*params, *lets):
        listed = f"; it has {', '.join(params + lets)}" if params or lets else ""
        raise BadTest(
            f"-D {name}: the file has no such PARAM or LET{did_you_mean(name, params + lets) or listed}"
        )
    listed_values = file.listed_values(name)
    written = listed_values or {d.text for d in file.definitions if d.name == name}
    if text in dtypes.OTHER_SPELLINGS and written.issubset(dtypes.DTYPES_BY_ANY_NAME):
        return dtypes.OTHER_SPELLINGS[text]
    if text not in listed_values and f'"{text}"' in listed_values:
        return f'"{text}"'
    try:
        if vocabulary.is_bare_word(text) and not (name in lets and text in (*params, *lets)):
            if listed_values and not any(value[0] in "\"'" for value in listed_values):
                hint = vocabulary.suggestion(text) or f"; a string is quoted: '{name}=\"{text}\"'"
                raise BadTest(f"unknown name `{text}`{hint}")
            return f'"{text}"'
        node = syntax.parse_expression(text, None)
        try:
            return constant_text(node, None)
        except BadTest:
            if name in params:
                raise
            return ast.unparse(node)
    except BadTest as error:
        raise BadTest(f"-D {name}={text}: {error.message}") from None


def _narrow(param: Param, values: Mapping[str, str]) -> Param:
    """Keeps the rows that have these values. If none has, every row gets them."""
    if values.keys().isdisjoint(param.names):
        return param
    given = tuple(
        tuple(values.get(name, value) for name, value in zip(param.names, row, strict=True))
        for row in param.rows
    )
    matching = tuple(row for row, changed in zip(param.rows, given, strict=True) if row == changed)
    return replace(param, rows=matching or tuple(dict.fromkeys(given)))


def _require_few(targets: tuple[Target, ...], params: tuple[Param, ...]) -> None:
    count = len(targets) * math.prod(len(param.rows) for param in params)
    if count > limits.VARIANTS:
        raise BadTest(
            f"the file has {count:,} variants, over the limit of {limits.VARIANTS}; "
            "list the combinations that matter as tuples",
            params[-1].line,
        )


def _scopes(
    file: TestFile,
    targets: tuple[Target, ...],
    params: tuple[Param, ...],
    lets: dict[str, str],
    host: HostFacts,
    seed: int = 0,
) -> Iterator[Scope]:
    names = [name for param in params for name in param.names]
    for target, rows in itertools.product(targets, itertools.product(*(param.rows for param in params))):
        values = zip(names, itertools.chain.from_iterable(rows), strict=True)
        scope = Scope(Case(file, target, (*values, *lets.items())), host, seed)
        if not any(scope.holds(skip.text, skip.line) for skip in file.skips):
            yield scope
