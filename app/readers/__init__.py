"""Readers, which turn the bytes of a request into options and raw tables. See `request`."""
