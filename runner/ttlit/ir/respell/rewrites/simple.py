"""Builders for the common kinds of rewrite: a pattern, a renamed attribute, an attribute that is lost."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from ttlit.ir.respell.encodings import encodings
from ttlit.ir.respell.source import Edit, Source, Unspellable
from ttlit.ir.respell.syntax import mentions, operations

Rewrite = Callable[[Source], Iterable[Edit]]


def replace(pattern: str, replacement: str) -> Rewrite:
    """Replaces a pattern that starts with the name of an operation."""

    def rewrite(source: Source) -> Iterator[Edit]:
        for match in mentions(source, pattern):
            yield Edit(*match.span(), " ".join(match.expand(replacement).split()))

    return rewrite


def rename_operations(names: dict[str, str]) -> Rewrite:
    def rewrite(source: Source) -> Iterator[Edit]:
        for operation in operations(source, *names):
            yield Edit(*operation.name, names[source.code_at(operation.name)])

    return rewrite


def rename_attribute(name: str, key: str, new_key: str) -> Rewrite:
    def rewrite(source: Source) -> Iterator[Edit]:
        for operation in operations(source, name):
            if holder := operation.holder_of(key):
                yield holder.rename(key, new_key)

    return rewrite


def refuse_attribute(name: str, key: str, default: str | None = None) -> Rewrite:
    """For an attribute that would be ignored, and that changes what the operation does."""

    def rewrite(source: Source) -> Iterable[Edit]:
        for operation in operations(source, name) if key in source.code else ():
            value = operation.attribute(key)
            if value is not None and not (default and re.fullmatch(rf"{default}(\s*:.*)?", value)):
                raise Unspellable(
                    operation.name.start,
                    f"this Triton has no `{key}` on `{name}`, and would silently ignore it; "
                    "use a release that has it (in a suite, with a REQUIRES line)",
                )
        return ()

    return rewrite


def drop_attribute(name: str, key: str) -> Rewrite:
    """For a hint that would be ignored. To remove it changes nothing, but gets the user a note."""

    def rewrite(source: Source) -> Iterator[Edit]:
        for operation in operations(source, name) if key in source.code else ():
            yield from operation.removing(key) if operation.holder_of(key) else ()

    return rewrite


def drop_default(kind: str, key: str, default: str) -> Rewrite:
    """For a newer parameter of an encoding. Any other value stays, and fails to parse."""

    def rewrite(source: Source) -> Iterator[Edit]:
        for encoding in encodings(source, kind):
            if encoding.fields.get(key) == default:
                yield from encoding.fields.changed({key: None})

    return rewrite
