"""A wrong value as two pictures: where it is wrong, and which threads hold it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ttlit.triage.explain.explanation import Tile

_CELLS = 64  # along each side
_LABELLED = 32  # the most columns in which a thread's number can be read


class _Cell(NamedTuple):
    x: int
    y: int
    element: int  # the first wrong one of its block, or else the first
    share: float  # of its block that is wrong


def heat_maps(tile: Tile) -> Iterator[str]:
    shape = tile.wrong.shape or (1,)
    width = shape[-1] if len(shape) > 1 else min(shape[0], 32)
    grid = np.resize(np.arange(tile.wrong.size), -(-tile.wrong.size // width) * width).reshape(-1, width)
    down, across = (-(-size // _CELLS) for size in grid.shape)
    cells = []
    for row in range(0, len(grid), down):
        for column in range(0, width, across):
            block = grid[row : row + down, column : column + across].reshape(-1)
            wrong = tile.wrong.flat[block]
            cells.append(_Cell(column // across, row // down, int(block[wrong.argmax()]), wrong.mean()))

    scale = f"Each cell is {down}x{across} elements of {list(shape)}. Point at one for its values."
    yield f'<div class="sides"><div><p>Red is wrong. {scale}</p>'
    yield _picture(
        "heat", tile, cells, lambda c: f"hsl(355 75% {85 - 40 * c.share:.0f}%)" if c.share else "#e4e8ec"
    )
    if (owners := tile.owners) is not None:

        def by_warp(cell: _Cell) -> str:
            return (
                f"hsl({(210 + 83 * (owners.flat[cell.element] // 32)) % 360} 65% {60 if cell.share else 93}%)"
            )

        labels = [
            f'<text x="{cell.x + 0.47}" y="{cell.y + 0.62}">{owners.flat[cell.element]}</text>'
            for cell in cells
            if cell.share and cells[-1].x < _LABELLED
        ]
        yield "</div><div><p>The threads that hold them: a colour for each warp, pale where it is right.</p>"
        yield _picture("owners", tile, cells, by_warp, labels)
    yield "</div></div>"


def _picture(
    name: str, tile: Tile, cells: Sequence[_Cell], colour: Callable[[_Cell], str], labels: Sequence[str] = ()
) -> str:
    shapes = []
    for cell in cells:
        index = list(map(int, np.unravel_index(cell.element, tile.wrong.shape or (1,))))
        tip = f"{index}: {tile.actual.flat[cell.element]}, expected {tile.expected.flat[cell.element]}"
        tip += "" if tile.owners is None else f"; thread {tile.owners.flat[cell.element]}"
        shapes.append(
            f'<rect class="{"wrong" if cell.share else "right"}" x="{cell.x}" y="{cell.y}" '
            f'width=".94" height=".94" fill="{colour(cell)}"><title>{tip}</title></rect>'
        )
    box = f'viewBox="0 0 {cells[-1].x + 1} {cells[-1].y + 1}" preserveAspectRatio="xMinYMin"'
    return f'<svg id="{name}" {box} role="img">{"".join([*shapes, *labels])}</svg>'
