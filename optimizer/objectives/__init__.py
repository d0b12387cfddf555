"""What a search aims at: its objectives, its limits on metrics, and how candidates rank."""
