"""Notice when later rows are unlike the training rows.

This works on encoded rows and their counts, and knows nothing of the model that keeps a profile.
"""

from gbdt_core.monitoring import profile, ranges


def warm_up() -> None:
    """Compile the kernels, or load them from the cache."""
    profile.warm_up()
    ranges.warm_up()
