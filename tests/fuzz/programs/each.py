"""Runs each program that it is given, and prints how they ended. Under capture, they share one start-up."""

import json
import runpy
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context


def ending(path):
    try:
        runpy.run_path(path)
    except Exception as error:
        return f"{type(error).__name__}: {error} {error.__cause__ or ''}"
    return ""


endings, pool = [], None
for path in sys.argv[1:]:
    pool = pool or ProcessPoolExecutor(1, get_context("fork"))
    try:
        endings.append(pool.submit(ending, path).result())
    except BrokenProcessPool:
        endings.append("the compiler aborted")
        pool = None
print(json.dumps(endings))
