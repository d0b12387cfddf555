"""Scores populations in spawned processes.

evaluator   the pool as a search sees it
split       which individuals go to which worker
member      one seat: keeps a worker in it, and redoes what a lost one owed
process     starts, asks, watches and kills one process
patience    how long an answer may take
parcel      bars on their way, and their check on arrival
messages    whatever else travels
boot        a worker's first steps
worker      a worker's work
"""

from optimizer.evaluators.pool.evaluator import PoolEvaluator
from optimizer.evaluators.pool.protocol import WorkerError, WorkerReport

__all__ = ["PoolEvaluator", "WorkerError", "WorkerReport"]
