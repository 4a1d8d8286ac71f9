"""Pure functions from summaries and cluster facts to findings. No I/O, no clock."""
