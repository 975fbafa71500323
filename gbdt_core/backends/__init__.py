"""Where the rows of a training live."""
