"""From an HTTP request to its options and its tables."""
