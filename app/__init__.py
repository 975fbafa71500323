"""The web service. `main` builds the application, and `routes` is the place to start reading."""

import gc

# Importing the libraries and parsing a large JSON body both make many objects and few cycles.
# At its usual threshold of 700, the garbage collector would walk those objects over and over.
gc.set_threshold(50_000)
