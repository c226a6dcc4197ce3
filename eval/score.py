"""Scores systems, building whatever they lack.

python eval/score.py corpus.path=PAGES questions.path=QUESTIONS
"""

import sys

from pixelrag.cli.main import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
