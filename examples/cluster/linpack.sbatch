#!/bin/bash
# Linpack with one rank on each node, and a thread on each of the rank's cores.
#
#   sbatch --nodes=16 --cpus-per-task=64 --time=2:00:00 linpack.sbatch HPL.dat
#   tilewright cluster submit linpack.sbatch -- --size 2000
#
# The arguments go to Linpack. On a real cluster add your --partition and --account, and load the
# MPI that tilewright was built with. `srun --mpi=list` shows whether Slurm has pmix.
#SBATCH --job-name=linpack
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=1
#SBATCH --exclusive
#SBATCH --time=30
#SBATCH --output=linpack-%j.out

export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
# srun does not inherit --cpus-per-task in every release. Without --kill-on-bad-exit, the ranks
# that outlive a crashed one would wait for it until the time is up.
srun --mpi=pmix --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" tilewright linpack "$@"
