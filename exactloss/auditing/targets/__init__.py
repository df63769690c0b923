"""The code under audit: finding it, handing it arrays, and reading what it returns."""
