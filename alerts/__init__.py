"""The one source of the plain rule file and of the chart's PrometheusRule."""
