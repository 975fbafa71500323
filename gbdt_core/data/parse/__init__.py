"""Read the cells of one column as numbers, dates, durations, levels or missing values."""
