"""From a request's bytes to options and raw tables."""

from app.readers.formats import MediaTypeError
from app.readers.openapi import table_request
from app.readers.upload import Upload, load, receive, spool

__all__ = ["MediaTypeError", "Upload", "load", "receive", "spool", "table_request"]
