"""What every kernel stands on: the compiler, threads, and sums that do not depend on them."""
