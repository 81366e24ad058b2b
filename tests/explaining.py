"""Kernels of the suite with a mistake or a planted bug, and a way to ask about them."""

import json

from samples import REPOSITORY, write
from tools.evidence.planted_bugs import KINDS

SUITE = REPOSITORY / "ir_tests"
RING = SUITE / "warp_specialize" / "ring_feeding_wgmma.ttgir"
RING_FLAGS = ("-D", "WARPS=4", "-D", "STAGES=2")


def line_of(path, words):
    (line,) = (
        n for n, text in enumerate(path.read_text().split("\n"), 1) if words in text and "//" not in text
    )
    return line


def mistaken_ring(folder, old, new, name="ring.ttgir"):
    assert RING.read_text().count(old) == 1
    return write(folder, RING.read_text().replace(old, new), name)


def planted(kind, folder):
    """The environment in which the Triton of `plantable` has that bug."""
    return {"PLANTED_BUG": json.dumps([*KINDS[kind][:3], 0]), "TRITON_CACHE_DIR": str(folder / "cache")}


def explained(ttlit, folder, path, *flags, **keywords):
    done = ttlit("explain", path, *flags, "--json", folder / "answer.json", cwd=folder, **keywords)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "answer.json").read_text()), done.stdout
