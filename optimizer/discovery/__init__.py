"""A search of rules as well as their numbers.

1. `library` has the blocks, and `custom` adds the user's. `template` makes one strategy of them,
   whose genes pick its conditions and exits. It is searched, stored and validated like any other.
2. `algorithm` breeds its candidates, as `genome` spells them, and prefers the simpler ones.
3. `shortlist` picks the winner and a few that trade differently, and `writing` turns each into a
   strategy of its own.
"""
