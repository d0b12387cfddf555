"""From the strategy and the data that a user names, to rules and the bars that they read.

resolving  `resolve`, which every operation calls
caching    readers that outlive a call
reader     reads and joins the bars
sources    what a user names
keywords   checks that the public functions share

Each imports only from those below it.
"""

from evobt.api.inputs.caching import cached_reader
from evobt.api.inputs.keywords import check_params, check_progress, make_costs, note_idle_combine
from evobt.api.inputs.reader import Reader, symbol_sources
from evobt.api.inputs.resolving import Inputs, files_read, resolve
from evobt.api.inputs.sources import Data, Sources, StoreRange, Symbols, asked_range, data_spec

__all__ = [
    "Data",
    "Inputs",
    "Reader",
    "Sources",
    "StoreRange",
    "Symbols",
    "asked_range",
    "cached_reader",
    "check_params",
    "check_progress",
    "data_spec",
    "files_read",
    "make_costs",
    "note_idle_combine",
    "resolve",
    "symbol_sources",
]
