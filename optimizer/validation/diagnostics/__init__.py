"""Evidence about a search that changes no verdict."""
