"""Each kind of file, and a DataFrame, as a `Table` of cells."""
