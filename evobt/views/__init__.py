"""Results as titled tables of text, for the terminal, the app, the report and notebooks."""
