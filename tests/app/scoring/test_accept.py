import pytest

from app.scoring.accept import preferred

JSON = "application/json"
CSV = "text/csv"
LINES = "application/x-ndjson"


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("", JSON),
        ("*/*", JSON),
        ("text/*", CSV),
        ("TEXT/CSV", CSV),
        ("text/csv; charset=utf-8", CSV),
        ("text/csv, */*", CSV),
        ("text/csv, application/json", CSV),
        ("application/x-ndjson, text/csv", LINES),
        ("text/csv;q=0.1, */*", JSON),
        ("application/json;q=.4, text/csv;q=.5", CSV),
        ("application/json;q=0, */*", CSV),
        ("text/csv;q=0", JSON),
        ("text/html, image/gif, *; q=.2, */*; q=.2", JSON),
        ("image/png", JSON),
        ("csv", JSON),
    ],
)
def test_the_type_that_a_header_prefers(header, expected):
    assert preferred(header, (JSON, CSV, LINES)) == expected
