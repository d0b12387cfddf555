"""What is wrong with the bars."""
