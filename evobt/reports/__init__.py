"""A run or a backtest as one HTML file that opens offline."""

from evobt.reports.backtest import backtest_report
from evobt.reports.files import FILE, leave_report, report_path, write_report
from evobt.reports.run import run_report

__all__ = ["FILE", "backtest_report", "leave_report", "report_path", "run_report", "write_report"]
