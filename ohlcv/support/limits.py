"""The most that evobt takes on. The numbers live in the first layer so that all can read them."""

POPULATION = 100_000
# With several objectives, as sorting into fronts takes more than linear time.
FRONT_POPULATION = 10_000
GENERATIONS = 1_000_000
# A finished run has a table of its trials in memory, with their genes and each symbol's metrics.
TRIAL_VALUES = 1_000_000_000
SYMBOLS = 500  # that are traded apart
PORTFOLIO_SYMBOLS = 2_000
PORTFOLIO_BARS = 20_000_000  # its symbols times the account's bars
WORKERS = 1_024

PERMUTATIONS = 100_000
FOLDS = 1_000

GENES = 200
RUNGS = 32  # adds and reductions of one side
NODES = 5_000  # distinct operations in a strategy's graph
STEPS = 100_000  # operations that its rules go through, equal ones too
NESTING = 32  # of tables within tables, which pickling and the host follow by recursion
WINDOW = 1_000_000  # bars
WINDOW_GENES = 16  # that one window's length depends on, as every corner of their ranges is tried
