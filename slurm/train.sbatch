#!/bin/bash
# sbatch slurm/train.sbatch corpus.path=ZIM store=STORE recipe=paper
# One task for each GPU. Five minutes before the time limit, the ranks save and the job requeues itself.
#SBATCH --job-name=pixelrag-train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=8
#SBATCH --mem=256G
#SBATCH --time=4:00:00
#SBATCH --signal=USR2@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

MASTER_ADDR=$(sinfo --all --noheader --format=%o --nodes="$SLURMD_NODENAME")
export MASTER_ADDR MASTER_PORT=$((20000 + (SLURM_JOB_ID * 31 + ${SLURM_RESTART_COUNT:-0}) % 10000))

status=0
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --wait=120 bash -c \
    'RANK=$SLURM_PROCID WORLD_SIZE=$SLURM_NTASKS LOCAL_RANK=$SLURM_LOCALID exec pixelrag train "$@" executor=local' bash "$@" || status=$?
# 75: it has saved. 140: the warning came before training began.
if [[ $status == 75 || $status == 140 ]]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
