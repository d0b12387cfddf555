"""What a search optimizes: its objectives, its limits on metrics, and how candidates rank."""
