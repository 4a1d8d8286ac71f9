"""One attempt in, one Observation out. Knows neither Kubernetes nor Prometheus."""
