"""Support for numeric code: compiling kernels, running them on threads, and reproducible sums."""
