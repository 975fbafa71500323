"""The web service. `main` builds the application, and `routes` is the place to start reading."""
