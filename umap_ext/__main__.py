"""`python -m umap_ext` is the `umap-ext` command."""

import sys

from umap_ext.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
