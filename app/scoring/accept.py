"""Choose the media type of an answer by a request's Accept header."""

from functools import lru_cache

import mimeparse

_MAX_HEADER_LENGTH = 2_000  # the parser's time can grow with the square of a header's length


@lru_cache(maxsize=64)
def preferred(accept: str, offered: tuple[str, ...]) -> str:
    """Return the offered type that the header likes best.

    Of types that it likes equally, the one that it names first wins. If it likes none, or is
    malformed, the first offered type is returned.
    """
    header = accept[:_MAX_HEADER_LENGTH].lower()
    named = sorted((each for each in offered if each in header), key=header.index)
    others = [each for each in offered if each not in named]
    try:
        # Among equals, `best_match` takes the last.
        best: str = mimeparse.best_match(reversed(named + others), header)
    except mimeparse.MimeTypeParseException:
        return offered[0]
    return best or offered[0]
