"""The fused GPU engine: one kernel, with an individual in each lane and its state in registers.

1. `codegen` lowers the shared plan to six Triton functions.
2. `tables` keeps on the card the series that a lane would be slow at.
3. `kernel` goes through the bars once. It calls those functions, and the rules in `trading`.

`codegen` needs neither Triton nor torch, so any process can ask whether a graph is too large.
"""
