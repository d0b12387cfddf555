"""Indicator tables on the CPU: the program for each, its interpreter, and their cache."""
