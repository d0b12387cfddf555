"""How often the verdict is wrong. See docs/calibration.md."""
