"""Python imports this as it starts, in the captured program and in each process that the program starts."""

import importlib
import importlib.util
import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    sys.path_importer_cache.pop(here, None)

    # The installation's own `sitecustomize`, which this one hides.
    ours = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    else:
        sys.modules[__name__] = ours

    # The program may start a Python that has no ttlit.
    if "TTLIT_CAPTURE" in os.environ and importlib.util.find_spec("ttlit"):
        from ttlit.capture.imports import watch

        watch()


_start()
