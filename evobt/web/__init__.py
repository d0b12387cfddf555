"""The web app: a thin layer over the library. Its routes serve its own page, and are not public."""
