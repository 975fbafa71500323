"""The `gbdt` command."""

import os
import sys
import warnings
from collections.abc import Sequence

from app.cli import commands
from app.cli.arguments import parse
from gbdt_client import Client, ServiceError


def main(words: Sequence[str] | None = None) -> None:
    """Run the command that `words` spell, which by default are the process's arguments."""
    given = parse(sys.argv[1:] if words is None else words)
    run = given.pop("run")
    if run is commands.serve:
        run(**given)
        return
    try:
        with Client(given.pop("url", None)) as client, warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always", UserWarning)
            run(client, **given)
        for warning in said:
            print(f"Warning: {commands.printable(warning.message)}", file=sys.stderr)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ServiceError, OSError) as error:
        sys.exit(f"gbdt: {commands.printable(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
