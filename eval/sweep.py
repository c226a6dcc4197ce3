"""Runs every combination of the values given, and compares them in one report.

python eval/sweep.py corpus.path=PAGES questions.path=QUESTIONS tiles.height=512,1024 k=1,3 seed=0,1,2
"""

import sys

from pixelrag.cli.main import main

if __name__ == "__main__":
    main(["run", "-m", *sys.argv[1:]])
