"""Write the manual's page of error codes from the table in `app/error_codes.py`."""

from pathlib import Path

from app.error_codes import CODES_BY_STATUS

PAGE = Path(__file__).parent.parent / "docs/reference/errors.md"

_INTRODUCTION = """\
# Error codes

<!-- Written by `python scripts/write_errors.py`. Edit `app/error_codes.py`. -->

Look here for the `code` of an [error](api.md#errors), or of a `GBDTError` in Python. Its `detail`
names the remedy. Each code stands under its usual status. After a 429 or a 503, try again.
"""


def page() -> str:
    """Return the page as Markdown."""
    lines = [_INTRODUCTION]
    for status, causes in CODES_BY_STATUS.items():
        lines += [f"## {status}", "", "| Code | Cause |", "| --- | --- |"]
        lines += [f"| `{code}` | {cause} |" for code, cause in causes.items()]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
