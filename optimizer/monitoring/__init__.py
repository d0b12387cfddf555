"""A winner on the bars after its run, against what the run led one to expect."""
