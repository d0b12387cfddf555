"""What all layers use, and is not about bars."""
