"""Our products are many and small: threads that wait on each other made them six times slower."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

# The limit holds for the whole process, so it lasts from the first caller to the last.
_lock, _limit, _callers = Lock(), ExitStack(), list[None]()


@contextmanager
def one_thread() -> Iterator[None]:
    """BLAS takes no more while this lasts."""
    with _lock:
        if not _callers:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _callers.append(None)
    try:
        yield
    finally:
        with _lock:
            _callers.pop()
            if not _callers:
                _limit.close()


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
