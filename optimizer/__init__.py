"""The search, its objectives, its evaluators and its stored runs."""
