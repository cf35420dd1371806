#!/bin/bash
#SBATCH --job-name=visinfer
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus-per-node=4
#SBATCH --mem=64G
#SBATCH --time=04:00:00
#SBATCH --signal=B:TERM@30
#SBATCH --requeue
#SBATCH --open-mode=append
#
# Runs one visinfer command on a Ray cluster made of the allocation. From the repository's root, on a shared filesystem:
#   sbatch jobs/slurm.sbatch sweep default --data m87-data --name m87
set -eo pipefail

source "${VIRTUAL_ENV:-.venv}/bin/activate"
export VISINFER_LAUNCHER="sbatch jobs/slurm.sbatch"
exec python -m visinfer.cluster.slurm visinfer "$@"
