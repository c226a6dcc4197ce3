"""Fine-tunes the encoder with LoRA, in one process or under any launcher.

python train/retriever.py corpus.path=PAGES train.questions.path=QUESTIONS
torchrun --nproc-per-node 8 train/retriever.py recipe=paper corpus.path=PAGES
accelerate launch --config_file train/accelerate.yaml train/retriever.py recipe=paper corpus.path=PAGES
deepspeed train/retriever.py train.strategy=zero2 recipe=paper corpus.path=PAGES
"""

import sys

from pixelrag.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
