#!/usr/bin/env bash
# Runs a sweep on two nodes of four GPUs, and queues itself again until the sweep is done:
#   sbatch slurm.sbatch --flagfile=arxiv.flags --out=/shared/results/arxiv
# Under Slurm, JAX gives each task one GPU, so a node needs as many tasks as it has GPUs.
#SBATCH --job-name=jgcn
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@180
#SBATCH --requeue
#SBATCH --open-mode=append

srun jgcn depth_sweep --platform=gpu --distributed "$@"
status=$?
if [ "$status" = 75 ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
