"""From the files and frames that traders have to rows of bars, with how they were understood.

1. `containers` finds and unpacks the files.
2. `delimited`, `documents`, `frames` or `workbook` makes a `Table` of each.
3. `layout` says which column is which, and `rows` which rows are bars.
4. `times` and `numbers` convert the cells, and `bars` gives the account.
"""

from ohlcv.readers.read import read
from ohlcv.readers.reading import Origins, Reading, ReadOptions

__all__ = ["Origins", "ReadOptions", "Reading", "read"]
