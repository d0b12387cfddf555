"""How often the verdict is wrong. See docs/methods.md."""
