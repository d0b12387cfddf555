"""Where a table starts, what each column means, and which ticker is read."""
