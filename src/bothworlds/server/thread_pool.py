"""The threads that call the store."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from bothworlds.experiments import StoreUnavailable

THREAD_COUNT = 32
# A caller needs a prompt 503, to serve its fallback, more than it needs a slow response.
TIMEOUT_SECONDS = 2.0


class ThreadPool(ThreadPoolExecutor):
    """Each store call has a deadline. This adds one for the wait for a free thread."""

    def __init__(self) -> None:
        super().__init__(THREAD_COUNT, "store")

    def run_call[**Parameters, Result](
        self,
        function: Callable[Parameters, Result],
        /,
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> asyncio.Future[Result]:
        deadline = time.monotonic() + TIMEOUT_SECONDS

        def call_before_deadline() -> Result:
            if time.monotonic() > deadline:
                raise StoreUnavailable("the store is unavailable: all connections are busy")
            return function(*args, **kwargs)

        return asyncio.get_running_loop().run_in_executor(self, call_before_deadline)
