import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gbdt_core.compute.threads import ThreadPool, available_threads, run_in_chunks


def chunks_of(n_items, n_threads, min_chunk=1):
    chunks = []
    run_in_chunks(lambda *chunk: chunks.append(chunk), n_items, n_threads, min_chunk)
    return sorted(chunks)


def threads_of_two_chunks():
    """Return the threads that ran two chunks, which can only end if they run at the same time."""
    barrier, threads = threading.Barrier(2, timeout=30), {}

    def work(start, _):
        barrier.wait()
        threads[start] = threading.current_thread()

    run_in_chunks(work, 2, 2)
    return threads[0], threads[1]


@pytest.mark.parametrize(
    ("n_items", "n_threads", "min_chunk", "expected"),
    [
        (0, 4, 1, [(0, 0)]),
        (10, 1, 1, [(0, 10)]),
        (10, 4, 6, [(0, 10)]),
        (10, 4, 3, [(0, 3), (3, 6), (6, 10)]),
        (500, 500, 1, [(i, i + 1) for i in range(500)]),
    ],
)
def test_chunks_cover_the_range_once(n_items, n_threads, min_chunk, expected):
    assert chunks_of(n_items, n_threads, min_chunk) == expected
    chunks = []
    with ThreadPool(n_threads) as pool:
        pool.run_in_chunks(lambda *chunk: chunks.append(chunk), n_items, min_chunk)
    assert sorted(chunks) == expected


def test_the_caller_takes_a_chunk_and_the_other_threads_are_reused():
    first, second = zip(
        *(threads_of_two_chunks() for _ in range(3 * available_threads())), strict=True
    )
    assert set(first) == {threading.current_thread()}
    assert len(set(second)) <= available_threads()


def test_concurrent_and_nested_callers_all_finish():
    def call(_):
        found = []
        run_in_chunks(lambda *_: found.append(chunks_of(4, 2)), 8, 8)
        return found

    with ThreadPoolExecutor(8) as callers:
        assert list(callers.map(call, range(50))) == [[[(0, 2), (2, 4)]] * 8] * 50


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_is_raised_once_the_other_chunks_have_ended(failing):
    barrier, ended = threading.Barrier(2, timeout=30), []

    def work(start, _):
        barrier.wait()
        if start == failing:
            raise ValueError("bad chunk")
        time.sleep(0.05)
        ended.append(start)

    with pytest.raises(ValueError, match="bad chunk"):
        run_in_chunks(work, 2, 2)
    assert ended == [1 - failing]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_threads_of_its_own():
    threads_of_two_chunks()
    child = multiprocessing.get_context("fork").Process(target=threads_of_two_chunks, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_pool_offers_one_thread_for_a_while_after_one_had_to_wait(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("gbdt_core.compute.threads.perf_counter", lambda: clock[0])

    def wait_for_a_core(thread):
        if thread == 1:
            clock[0] += 0.1

    with ThreadPool(2) as pool:
        pool.run(lambda _: None, 2)
        assert pool.n_useful == 2
        pool.run(wait_for_a_core, 2)
        assert pool.n_useful == 1
        clock[0] += 10
        assert pool.n_useful == 2
