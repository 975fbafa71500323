"""Every name that a caller of the service may rely on, one a line.

`python -m tests.app.surface` adds the present ones to the frozen list. It never removes any.
"""

import argparse
from dataclasses import fields
from pathlib import Path

from app.cli.arguments import grammar
from app.main import create_api
from app.settings import Settings
from gbdt_core.limits import Limits

FROZEN = Path(__file__).with_name("surface.txt")


def surface():
    return {*routes(create_api().openapi()), *commands(grammar()), *settings()}


def routes(document):
    schemas = document["components"]["schemas"]
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            yield route
            for parameter in operation.get("parameters", ()):
                place = f"{route} {parameter['in']} {parameter['name']}"
                yield from _shape(place, parameter["schema"], schemas)
            bodies = {"body": operation.get("requestBody", {})} | operation["responses"]
            for name, body in bodies.items():
                for media_type, content in body.get("content", {}).items():
                    # Every route has the same error, so it is listed once.
                    place = "error" if name == "default" else f"{route} {name}"
                    yield from _shape(f"{place} {media_type} ", content.get("schema", {}), schemas)


def _shape(place, schema, schemas):
    """A line for each type and each listed value that may stand at a place, or below it."""
    if "$ref" in schema:
        schema = schemas[schema["$ref"].rpartition("/")[2]]
    if schema.get("type") != "null" and "anyOf" not in schema:
        yield f"{place.rstrip()}: {schema.get('type', 'any')}"
    yield from (f"{place} = {value}" for value in schema.get("enum", ()))
    for choice in schema.get("anyOf", ()):
        yield from _shape(place, choice, schemas)
    for name, field in schema.get("properties", {}).items():
        yield from _shape(f"{place}.{name}", field, schemas)
    if "items" in schema:
        yield from _shape(f"{place}[]", schema["items"], schemas)


def commands(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from commands(command)
        elif action.dest != "help":
            positional = [each for each in parser._actions if not each.option_strings]
            for flag in action.option_strings or [f"{positional.index(action)}:{action.dest}"]:
                yield f"{parser.prog} {flag}"
                yield from (f"{parser.prog} {flag} = {value}" for value in action.choices or ())


def settings():
    names = {*Settings.model_fields, *(field.name for field in fields(Limits))} - {"limits"}
    return {f"GBDT_{name.upper()}" for name in names}


def frozen():
    return set(FROZEN.read_text().splitlines())


if __name__ == "__main__":
    FROZEN.write_text("".join(f"{line}\n" for line in sorted(frozen() | surface())))
