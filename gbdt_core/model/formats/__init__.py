"""Models as files: our own format, and other libraries'."""
