"""Exact real values: their closed forms, enclosures, zero test and refinement loop."""
