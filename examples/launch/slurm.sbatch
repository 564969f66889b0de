#!/usr/bin/env bash
# Runs a sweep on two nodes of four GPUs, and queues itself again until the sweep is done:
#   sbatch slurm.sbatch --flagfile=arxiv.flags --out=/shared/results/arxiv
# A node's GPUs are shared out among its tasks. --kill-on-bad-exit=0 lets every task finish saving.
#SBATCH --job-name=jgcn
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --mem=64G
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@180
#SBATCH --requeue
#SBATCH --open-mode=append

srun --kill-on-bad-exit=0 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  jgcn depth_sweep --platform=gpu --distributed "$@"
status=$?
if [ "$status" = 75 ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
