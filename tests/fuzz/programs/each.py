"""Runs each program that it is given, and prints how they ended. Under capture, they share one start-up."""

import json
import runpy
import sys

endings = {}
for path in sys.argv[1:]:
    try:
        runpy.run_path(path)
        endings[path] = ""
    except Exception as error:
        endings[path] = f"{type(error).__name__}: {error} {error.__cause__ or ''}"
print(json.dumps(endings))
