"""Four Slurm nodes on one Linux machine, from the system's own daemons. See docs/cluster.md.

`init` makes the machines and `nodes` runs commands in them. `network`, `services` and `storage`
each set up their layers, which `health` checks and `lifecycle` puts in order. `jobs` and `sweep`
use the result, and `model` predicts Linpack's time on any cluster.
"""
