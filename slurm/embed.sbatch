#!/bin/bash
# sbatch slurm/embed.sbatch corpus.path=ZIM store=STORE
# The tasks share the parts, and each uses all of its GPUs.
#SBATCH --job-name=pixelrag-embed
#SBATCH --array=0-7
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=16
#SBATCH --mem=64G
#SBATCH --time=24:00:00
#SBATCH --requeue
set -euo pipefail

exec pixelrag embed "$@" executor=local
