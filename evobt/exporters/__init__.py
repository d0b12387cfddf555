"""A strategy's graph as the source of a strategy for another tool.

1. `names` runs the rules again, to learn what the user called each series.
2. `terms` settles the switches, and folds away what then no longer matters.
3. `idioms` finds the indicators that the graph holds expanded, where the target has them.
4. `legs` gathers each side's terms, and what decides its entry.
5. `code` turns terms into assignments, by a target's table of spellings.
6. `pine` and `freqtrade` fill their templates, which hold how a trade is managed there.
"""
