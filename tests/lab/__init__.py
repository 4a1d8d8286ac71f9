"""A real Kubernetes cluster made of Linux namespaces. See docs/lab.md."""
