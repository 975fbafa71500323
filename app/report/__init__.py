"""The report on a model, which is one HTML file."""
