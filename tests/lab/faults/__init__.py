"""Ways to break the lab. Each is a context manager that takes the lab and repairs it on the way out."""
