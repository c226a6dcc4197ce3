"""Fine-tunes the encoder with LoRA.

python train/retriever.py corpus.path=PAGES train.questions.path=QUESTIONS
"""

import sys

from pixelrag.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
