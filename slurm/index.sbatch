#!/bin/bash
# sbatch slurm/index.sbatch corpus.path=ZIM store=STORE index=paper
#SBATCH --job-name=pixelrag-index
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=16
#SBATCH --mem=128G
#SBATCH --time=8:00:00
#SBATCH --requeue
set -euo pipefail

exec pixelrag index "$@" executor=local
