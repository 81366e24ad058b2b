"""A Triton in which a bug can be planted."""

from __future__ import annotations

from pathlib import Path

from ttlit.compiler.releases import find_triton


def editable_triton(folder: Path, release: str | None = None, backend: str = "nvidia") -> Path:
    """Makes `folder/triton` of links to a Triton. Returns that back end's pipeline, which is a real copy."""
    source, pipeline = find_triton(release).package, Path("backends", backend, "compiler.py")
    for parent in reversed(pipeline.parents):
        (folder / "triton" / parent).mkdir(parents=True)
        for entry in (source / parent).iterdir():
            if not pipeline.is_relative_to(parent / entry.name) and entry.name != "__pycache__":
                (folder / "triton" / parent / entry.name).symlink_to(entry)
    copy = folder / "triton" / pipeline
    copy.write_text((source / pipeline).read_text())
    return copy
