"""How well `discover` finds rules, how often its verdict is wrong, and how fast it is."""
