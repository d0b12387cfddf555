"""From the files and frames that traders have to rows of bars, with how they were understood.

The way in is `read`:

1. `files` finds and unpacks the files.
2. `formats` makes a `Table` of each.
3. `layout` says which column is which.
4. `bars` keeps the rows that are bars, and has `times` and `numbers` convert their cells.

For a universe, `split` comes between 2 and 3, and makes a table of each ticker.
"""
