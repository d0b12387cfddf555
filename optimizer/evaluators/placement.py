# TRANSITIONAL
from optimizer.evaluators.base import Placement as Placement
from optimizer.evaluators.base import describe_placement as describe_placement
