#!/bin/bash
# Linpack where Slurm has no PMIx: Open MPI's mpirun reads the allocation and starts the ranks.
# There are two on each node, as for two sockets. The arguments go to Linpack.
#SBATCH --job-name=linpack
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=1
#SBATCH --time=30
#SBATCH --output=linpack-%j.out

export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
mpirun -n "$SLURM_NTASKS" -x OMP_NUM_THREADS tilewright linpack "$@"
