"""How often the verdict is wrong. See docs/validation.md."""
