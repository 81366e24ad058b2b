"""Cache hints: two keywords after the operands, or one `cachePolicy` attribute."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ttlit.ir.respell.source import Edit, Source, Span, Unspellable
from ttlit.ir.respell.syntax import Fields, Operation, inside, integer, operations

_HINTED = (
    "tt.load",
    "tt.store",
    "tt.descriptor_load",
    "ttg.async_copy_global_to_local",
    "ttng.async_tma_copy_global_to_local",
    "amdg.buffer_load",
    "amdg.buffer_load_to_local",
    "amdg.buffer_store",
)
# In AMD's operations, the keywords come before these.
_LATER_OPERAND = {
    "amdg.buffer_load_to_local": "into",
    "amdg.buffer_load": "stride",
    "amdg.buffer_store": "stride",
}
# The old keyword, the policy's parameter, and the value that means no hint.
_HINTS = (("cacheModifier", "cache_modifier", "none"), ("evictionPolicy", "eviction_policy", "evict_normal"))
_KEYWORD = re.compile(r"\s+(cacheModifier|evictionPolicy)\s*=\s*([\w$]+)")
_POLICY = "#tt.cache_policy<"
# The attributes behind the keywords, as the generic form and old dumps have them. Numbers start at 1.
_NUMBERED = {
    "cache": ("none", "ca", "cg", "wb", "cs", "wt", "cv"),
    "evict": ("evict_normal", "evict_first", "evict_last"),
}


def keywords_to_policy(source: Source) -> Iterator[Edit]:
    for operation in operations(source, *_HINTED) if _KEYWORD.search(source.code) else ():
        keywords = list(_KEYWORD.finditer(source.code, operation.head.start, operation.operands_end))
        given = {keyword[1]: source.spelling(Span(*keyword.span(2))) for keyword in keywords}
        if keywords and len(given) == len(keywords):
            policy = ", ".join(f"{new} = {given.get(old, default)}" for old, new, default in _HINTS)
            yield from (Edit(*keyword.span(), "") for keyword in keywords)
            yield from operation.adding(f"cachePolicy = {_POLICY}{policy}>")


def numbers_to_policy(source: Source) -> Iterator[Edit]:
    for operation in operations(source, *_HINTED) if re.search(r"(cache|evict)\"?\s*=", source.code) else ():
        if not (holder := operation.holder_of("cache") or operation.holder_of("evict")):
            continue
        hints = [_numbered_hint(operation, key) for key in _NUMBERED]
        if hints == [default for _, _, default in _HINTS]:
            continue
        if operation.holder_of("cachePolicy"):
            raise Unspellable(operation.name.start, "the cache hints are given in two ways; keep one")
        policy = ", ".join(f"{new} = {hint}" for (_, new, _), hint in zip(_HINTS, hints, strict=True))
        first, second = _NUMBERED if "cache" in holder else reversed(_NUMBERED)
        yield from holder.changed({first: f"cachePolicy = {_POLICY}{policy}>", second: None})


def _numbered_hint(operation: Operation, key: str) -> str:
    names, number = _NUMBERED[key], integer(operation.attribute(key) or "1")
    if number is None or not 1 <= number <= len(names):
        raise Unspellable(
            operation.name.start,
            f"this Triton would silently ignore `{key}`; write `cachePolicy = {_POLICY}...>`",
        )
    return names[number - 1]


def policy_to_keywords(source: Source) -> Iterator[Edit]:
    for operation in operations(source, *_HINTED) if "cachePolicy" in source.code else ():
        policy = _policy_of(operation)
        if policy and set(policy.entries) == {new for _, new, _ in _HINTS}:
            keywords = "".join(
                f" {old} = {source.spelling(policy.values[new])}"
                for old, new, default in _HINTS
                if policy.get(new) != default
            )
            end, later = operation.operands_end, _LATER_OPERAND.get(source.code_at(operation.name))
            if found := later and re.compile(rf"\s+{later}\b").search(source.code, operation.head.start, end):
                end = found.start()
            yield Edit(end, end, keywords)
            yield from operation.removing("cachePolicy")


def _policy_of(operation: Operation) -> Fields | None:
    source, holder = operation.source, operation.holder_of("cachePolicy")
    if (
        not holder
        or operation.is_generic
        or not source.code.startswith(_POLICY, holder.values["cachePolicy"].start)
    ):
        return None
    body = inside(source, holder.values["cachePolicy"].start + len(_POLICY) - 1)
    return Fields(source, body) if body else None
