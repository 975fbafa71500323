"""One boosting run: the textbook loop in `boost.py`, and the rows and scores it works on."""
