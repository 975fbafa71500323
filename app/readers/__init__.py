"""From a request's bytes to options and raw tables."""

from app.readers.formats import MediaTypeError
from app.readers.openapi import table_request
from app.readers.spooling import load, spool
from app.readers.upload import Upload, receive

__all__ = ["MediaTypeError", "Upload", "load", "receive", "spool", "table_request"]
