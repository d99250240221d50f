"""HTTP to the upstream, on a thread of its own so that callers need no event loop."""

import asyncio
import os
import threading
import weakref
from collections.abc import AsyncIterator, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import httpx2

from thinkdial.errors import OptionError, UpstreamDownError, UpstreamError

KEY_VARIABLE = "THINKDIAL_UPSTREAM_KEY"
CONNECT_SECONDS = 10
LONGEST_REASON = 300


class Client:
    def __init__(self, url: str, timeout: float) -> None:
        try:
            address = httpx2.URL(url if "://" in url else f"http://{url}")
        except httpx2.InvalidURL:
            address = httpx2.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise OptionError("upstream: should be a URL such as http://localhost:8000")
        if address.userinfo or address.query:
            raise OptionError(f"upstream: give the bare address, and any key in {KEY_VARIABLE}")
        self.url = str(address).rstrip("/").removesuffix("/v1")
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise OptionError(f"{KEY_VARIABLE} holds characters that a header cannot carry")
        self._http = httpx2.AsyncClient(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self._key}"} if self._key else None,
            timeout=httpx2.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS)),
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
        )
        loop = self._loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, name="upstream", daemon=True).start()
        weakref.finalize(self, loop.call_soon_threadsafe, loop.stop)

    def start[Result](self, work: Coroutine[Any, Any, Result]) -> Future[Result]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def wait_for(self, path: str, body: Any = None) -> Any:
        return self.start(self.fetch(path, body)).result()

    async def fetch(self, path: str, body: Any = None) -> Any:
        with self._explaining():
            response = await self._http.request("POST" if body else "GET", path, json=body)
            await self._check(response)
            return response.json()

    async def events(self, path: str, body: Any) -> AsyncIterator[Any]:
        with self._explaining():
            async with self._http.sse(path, method="POST", json=body) as source:
                await self._check(source.response)
                async for event in source:
                    if event.data == "[DONE]":
                        continue
                    if "error" in (found := event.json()):  # type: ignore[operator]
                        error = found["error"]  # type: ignore[index]
                        raise self._fault(error.get("code"), str(error.get("message")))
                    yield found

    async def _check(self, response: httpx2.Response) -> None:
        if not response.is_success:
            await response.aread()
            raise self._fault(response.status_code, response.text)

    def _fault(self, status: Any, text: str) -> UpstreamError:
        if status in (401, 403):
            return UpstreamDownError(f"{self.url} refuses the key; set {KEY_VARIABLE} to its own")
        reason = (text.replace(self._key, "[key]") if self._key else text)[:LONGEST_REASON]
        is_refusal = status in range(300, 500) and status != 429
        kind = UpstreamError if is_refusal else UpstreamDownError
        return kind(f"{self.url} answered {status}: {reason}")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except httpx2.TimeoutException:
            raise UpstreamDownError(f"{self.url} timed out; see upstream_timeout") from None
        except httpx2.HTTPError as error:
            reason = str(error) or type(error).__name__
            raise UpstreamDownError(f"{self.url} does not answer: {reason}") from None
        except ValueError:
            raise UpstreamError(f"{self.url} did not answer in JSON") from None
