"""Audits of floating-point losses: cases, grades, diagnosis and reports."""

from exactloss.auditing.convention import Convention
from exactloss.auditing.reports.report import Finding, Report
from exactloss.auditing.run import audit

__all__ = ["Convention", "Finding", "Report", "audit"]
