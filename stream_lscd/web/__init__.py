"""The HTTP interface: the JSON API, the dashboard, the HTML report and the metrics."""
