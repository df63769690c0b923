"""Audit code in another language through files. docs/vectors.md gives both formats."""

from exactloss.auditing.vectors.cases_file import write_vectors
from exactloss.auditing.vectors.results_file import grade_results

__all__ = ["grade_results", "write_vectors"]
