"""The engines, which score a whole population on bars, and what they share."""
