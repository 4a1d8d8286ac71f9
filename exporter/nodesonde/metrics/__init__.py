"""The one catalogue of metrics, and the only code that imports prometheus_client."""
