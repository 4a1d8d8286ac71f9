"""What runs once in a cluster."""
