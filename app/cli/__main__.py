"""Lets `python -m app.cli` stand for the `gbdt` command."""

from app.cli import main

if __name__ == "__main__":
    main()
