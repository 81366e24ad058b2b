"""Orders a program's blocks so that running the earliest one first makes diverged lanes meet again.

The order of the text will not do: LLVM moves rare blocks to the end, from where they jump back.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence


def meeting_order(successors: Mapping[int, Sequence[int]], entry: int) -> list[int]:
    """The reachable blocks in topological order, with each loop in one piece and its head first."""
    return _order(successors, set(successors), [entry])


def loops(successors: Mapping[int, Sequence[int]], blocks: set[int], roots: Sequence[int]) -> list[list[int]]:
    """The blocks of each loop. One comes before those that are inside it."""
    found = []
    for head, *body in _components(successors, blocks, roots):
        if body or head in successors[head]:
            found += [[head, *body], *loops(successors, set(body), successors[head])]
    return found


def _order(successors: Mapping[int, Sequence[int]], blocks: set[int], roots: Sequence[int]) -> list[int]:
    ordered = []
    for head, *body in reversed(_components(successors, blocks, roots)):
        ordered.append(head)
        if body:
            ordered += _order(successors, set(body), successors[head])
    return ordered


def _components(
    successors: Mapping[int, Sequence[int]], blocks: set[int], roots: Sequence[int]
) -> list[list[int]]:
    """Tarjan's strongly connected components, last first; each starts with the block that enters it."""
    components = []
    stack: list[int] = []
    depth: dict[int, int] = {}
    low: dict[int, int] = {}
    done: set[int] = set()
    path: list[tuple[int, Iterator[int]]] = [(-1, iter(roots))]
    while path:
        block, remaining = path[-1]
        for following in remaining:
            if following not in blocks or following in done:
                continue
            if following not in depth:
                depth[following] = low[following] = len(stack)
                stack.append(following)
                path.append((following, iter(successors[following])))
                break
            low[block] = min(low[block], depth[following])
        else:
            path.pop()
            if block < 0:
                break
            if low[block] == depth[block]:
                components.append(stack[depth[block] :])
                del stack[depth[block] :]
                done.update(components[-1])
            else:
                low[path[-1][0]] = min(low[path[-1][0]], low[block])
    return components
