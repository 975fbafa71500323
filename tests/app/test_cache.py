import asyncio
from types import SimpleNamespace

import pytest

from app.cache import ModelCache
from app.settings import MB, Settings


def loads_for(requests, sizes, **settings):
    """Ask a cache for models of these sizes in MB, and return those that it had to load."""
    loads = []

    def record(name):
        return SimpleNamespace(id=name, require_ready=lambda: "checksum")

    def read(model_id, checksum):
        loads.append(model_id)
        return SimpleNamespace(id=model_id, n_bytes=sizes[model_id] * MB)

    async def ask():
        store = SimpleNamespace(records=SimpleNamespace(get=record))
        metrics = SimpleNamespace(model_loads=SimpleNamespace(inc=lambda: None))
        cache = ModelCache(store, Settings(**settings), metrics)
        cache._read = read
        cache.kernels_warm.set()
        for name in requests:
            assert (await cache.get(name)).id == name

    asyncio.run(ask())
    return "".join(loads)


@pytest.mark.parametrize("limit", [{"cache_models": 2}, {"cache_mb": 10}])
def test_the_least_recently_used_model_goes_first(limit):
    assert loads_for("abacab", {"a": 4, "b": 4, "c": 4}, **limit) == "abcb"


def test_a_model_that_is_larger_than_the_cache_is_kept_alone():
    assert loads_for("abbba", {"a": 1, "b": 50}, cache_mb=10) == "aba"
