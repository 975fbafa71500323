"""Decide from a training table what each column is, and whether it is used."""
