"""A module for each operation. The command line and the app call only these."""
