"""Generators of the files that are made from others. Run `python -m tools.generate`."""
