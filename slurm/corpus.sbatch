#!/bin/bash
# sbatch slurm/corpus.sbatch corpus.path=ZIM store=STORE
# The tasks share the parts. After a failure or a time limit, submit it again.
#SBATCH --job-name=pixelrag-corpus
#SBATCH --array=0-7
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=12:00:00
#SBATCH --requeue
set -euo pipefail

pixelrag render "$@" executor=local
pixelrag chunk "$@" executor=local
