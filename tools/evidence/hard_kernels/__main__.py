"""Launches kernels that are hard on the interpreter's bounds. `tools.evidence.agreement` then judges them.

ttlit capture -o DIR --max-tests 10000 -m tools.evidence.hard_kernels [FAMILY...]
"""

from __future__ import annotations

import argparse

import torch

from tools.evidence.hard_kernels import elementwise, layers, sums

FAMILIES = {
    "arithmetic": elementwise.arithmetic,
    "casts": elementwise.casts,
    "libdevice": elementwise.library,
    "dots": sums.dots,
    "reductions": sums.reductions,
    "attention": layers.attention,
    "norms": layers.norms,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(FAMILIES))
    for name in parser.parse_args().families or FAMILIES:
        torch.manual_seed(0)
        FAMILIES[name]()


if __name__ == "__main__":
    main()
