"""Scores populations in spawned processes.

evaluator   the pool as a search sees it
batches     which individuals go to which worker
slot        keeps one worker running, and repeats the work of one that is lost
process     starts, asks, watches and kills one process, and times out its answers
protocol    what travels: requests, replies, and bars with their check on arrival
bootstrap   a worker's first steps
worker      a worker's work
"""

from optimizer.evaluators.pool.evaluator import PoolEvaluator
from optimizer.evaluators.pool.protocol import WorkerError

__all__ = ["PoolEvaluator", "WorkerError"]
