"""Pairs training questions with tiles.

python data_prep/pairs.py corpus.path=PAGES train.questions.path=QUESTIONS
"""

import sys

from pixelrag.cli.main import main

if __name__ == "__main__":
    main(["pairs", *sys.argv[1:]])
