"""What `matloom run` has Python import before the program. It then removes its own traces."""

import importlib.util
import os
import sys
from typing import Any


def _start() -> None:
    folder = os.path.dirname(__file__)
    sys.path.remove(folder)
    sys.path_importer_cache.pop(folder, None)
    del os.environ["PYTHONPATH"]
    if (paths := os.environ.pop("_MATLOOM_PYTHONPATH", None)) is not None:
        os.environ["PYTHONPATH"] = paths
    reports = os.environ.pop("_MATLOOM_REPORT", None)

    # This very package, wherever the program's own path would lead.
    package = os.path.dirname(os.path.dirname(folder))
    spec: Any = importlib.util.spec_from_file_location(
        "matloom", os.path.join(package, "__init__.py")
    )
    matloom = sys.modules["matloom"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(matloom)
    matloom.accelerate()
    if reports:
        importlib.import_module("matloom._accelerate.report").print_at_exit()

    # The installation's own module of this name, which this one hides.
    ours = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__) is not None:
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, ours)


_start()
