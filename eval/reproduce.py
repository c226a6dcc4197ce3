"""Makes a table or figure of the paper, with our values beside the published ones.

python eval/reproduce.py table1 experiment=paper executor=slurm
"""

import sys

from pixelrag.cli.main import main

if __name__ == "__main__":
    main(["reproduce", *sys.argv[1:]])
