"""A package, so that none of this name among the installed ones hides it."""
