"""What runs on every node."""
