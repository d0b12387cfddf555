"""The trading rules of docs/trading.md, written once.

step      a bar in three phases: `at_open`, `in_bar` and `at_close`
fills     whether an order fills, at which price and fee
account   cash and units: opening, changing, valuing and closing a position
rungs     adding to a position and reducing it, within those phases
portfolio slots and money: what orders may claim of the account
state     the records that those work on

It is plain scalar Python, which runs as it is, in a debugger too. The numba engine compiles it, so
it may use only numbers, named tuples and records, and must allocate nothing.

The rules are written for a long. A short is a long on negated prices, so prices here are *signed*:
multiplied by the side, which is 1 or -1.
"""
