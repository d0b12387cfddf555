"""Edge or luck: the evidence about a finished search, and the verdict. See docs/methods.md."""
