"""The dashboards, as code. Their JSON is generated into dashboards/."""
