#!/bin/bash
# A first job: one task on each node says where it is.
#SBATCH --job-name=hello
#SBATCH --nodes=4
#SBATCH --time=1

srun --label hostname
