"""Exact cross-entropy: every number and comparison is right, or the call raises."""

__version__ = "0.1.0"
