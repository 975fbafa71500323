"""Readers, which turn the bytes of a file into raw tables. `formats` lists them."""
