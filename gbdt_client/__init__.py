"""A client for the service."""
