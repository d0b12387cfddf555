"""Where a population is scored: in this process, in a pool, or on a Ray cluster.

factory       opens the evaluator that the options ask for
ray           a cluster
machine       this machine
failover      moves to the CPU if a GPU fails
race          verifies a GPU, and times the work on each engine that `auto` may choose
device_check  compares a device's figures with numba's
pool          spawned processes on this machine
base          the interface, scoring in this process, and the record of what ran where

Each imports only from those below it.
"""
