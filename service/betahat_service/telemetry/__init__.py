"""What a server tells its operators: logs and metrics."""
