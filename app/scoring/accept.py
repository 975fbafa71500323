"""Choose the media type of an answer by a request's Accept header, as RFC 9110 describes."""

import re
from functools import lru_cache

_QUALITY = re.compile(r";q=([01](?:\.[0-9]*)?|\.[0-9]+)")


@lru_cache(maxsize=64)
def preferred(accept: str, offered: tuple[str, ...]) -> str:
    """Return the offered type that the header likes best, or the first if it likes none.

    A type has the quality of the most specific range that matches it. Of equal qualities the more
    specific wins, and then the one that the header names first.
    """
    ranges: dict[str, tuple[float, int]] = {}
    for place, entry in enumerate("".join(accept.lower().split()).split(",")):
        quality = _QUALITY.search(entry)
        ranges.setdefault(entry.partition(";")[0], (float(quality[1]) if quality else 1.0, -place))

    def liking(media_type: str) -> tuple[float, int, int]:
        for vagueness, name in enumerate([media_type, media_type.split("/")[0] + "/*", "*/*"]):
            if name in ranges:
                return ranges[name][0], -vagueness, ranges[name][1]
        return 0.0, 0, 0

    best = max(offered, key=liking)
    return best if liking(best)[0] else offered[0]
