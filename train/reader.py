"""Fine-tunes the reader on compressed tiles. It takes the same launchers as retriever.py.

torchrun --nproc-per-node 8 train/reader.py train.rows=ROWS system.pixel.compression=2 train_reader.strategy=zero2
"""

import sys

from pixelrag.cli.main import main

if __name__ == "__main__":
    main(["train-reader", *sys.argv[1:]])
