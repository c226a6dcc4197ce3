"""Renders a Kiwix archive to shards of tiles. docs/full-corpus.md has the whole procedure.

python data_prep/wikipedia.py corpus.path=wikipedia_en_all_maxi_2025-08.zim store=STORE workers=64
"""

import sys

from pixelrag.cli.main import main

if __name__ == "__main__":
    main(["render", *sys.argv[1:]])
