"""Our products are many and small: threads that wait on each other made them six times slower."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


def one_thread() -> AbstractContextManager[Any]:
    return _controller().limit(limits=1, user_api="blas")
