#!/bin/bash
#SBATCH --job-name=linpack
#SBATCH --nodes=$nodes
#SBATCH --ntasks=$ranks
#SBATCH --time=UNLIMITED
#SBATCH --output=linpack-%j.out

# In /, so that no HPL.dat of the user's adds runs or sends the output elsewhere.
srun --chdir=/ --mpi=pmix --kill-on-bad-exit \
  ${binder}tilewright linpack --size $sizes --block $blocks --grid $grid
