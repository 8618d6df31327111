"""Python runs this at the start of every process under `umap-ext run`."""

import importlib.util
import os
import sys
from importlib.machinery import PathFinder

if __name__ == "sitecustomize":
    # This file hides any that the system or the environment has.
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    if (spec := PathFinder.find_spec(__name__, others)) and spec.loader:
        sys.modules[__name__] = hidden = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(hidden)
    if importlib.util.find_spec("umap_ext"):  # the program may start another environment's Python
        from umap_ext.installation import install

        install()
