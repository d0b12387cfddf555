"""`report`: a stored run as one HTML file. No other module of the API imports the reports."""

from evobt.reports import leave_report, report_path

__all__ = ["leave_report", "report_path"]
