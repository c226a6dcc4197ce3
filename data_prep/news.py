"""Crawls a news site into WARC files, which `pixelrag render` then takes as a corpus.

python data_prep/news.py crawl=bbc crawl.max_pages=1000
"""

import sys

from pixelrag.cli.main import main

if __name__ == "__main__":
    main(["crawl", *sys.argv[1:]])
