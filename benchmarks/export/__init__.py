"""Exported strategies in freqtrade and in PineTS, against evobt. `make peers` installs both."""
