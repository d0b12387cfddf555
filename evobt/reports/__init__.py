"""A run or a backtest as one HTML file that opens offline. `templates/` has the layout."""

from evobt.reports.backtest import write_backtest_report
from evobt.reports.run import leave_report, report_path, run_report, write_run_report
from evobt.views.csv import check_report

__all__ = [
    "check_report",
    "leave_report",
    "report_path",
    "run_report",
    "write_backtest_report",
    "write_run_report",
]
