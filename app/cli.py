"""The `gbdt` command."""

import argparse
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    given = vars(_parser().parse_args(arguments))
    given.pop("run")(**given)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gbdt", description="Boosted trees as a web service.")
    commands = parser.add_subparsers(required=True)
    serve = commands.add_parser(
        "serve", help="start the service", argument_default=argparse.SUPPRESS
    )
    serve.add_argument("--host", help="address to listen on (default 127.0.0.1)")
    serve.add_argument("--port", type=int, help="default 8000")
    serve.add_argument("--data-dir", help="where models are kept (default ./gbdt-data)")
    serve.add_argument("--workers", type=int, help="serving processes (default 1)")
    serve.set_defaults(run=_serve)
    return parser


def _serve(**flags: object) -> None:
    # Imported here, so that the other commands start without the compiler.
    from app.serve import serve
    from app.settings import Settings

    serve(Settings(**flags))


if __name__ == "__main__":
    main()
