"""Exact rationals, float formats and rounding once. Standard library only."""
