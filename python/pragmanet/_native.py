"""Calls into the library, through python/binding.cpp."""

import ctypes
import functools
import json
import logging
import os
import re
import signal
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).parent / "native"
Event = dict[str, Any]
FilePath = str | os.PathLike[str]

# LLVM's idle threads spin for 200 ms, during which PyTorch's or NumPy's own would have no cores.
SPIN_MS = 1

_SOFT_PAUSE = 1

_process = ctypes.CDLL(None)
_lock = threading.RLock()  # The library serves one thread at a time.
_watchers: list[Callable[[Event], bool]] = []


class Error(ValueError):
    """What the library refuses, or fails at."""


@functools.cache
def _tell_once(notice: str) -> None:
    logging.getLogger("pragmanet").warning("%s", _in_own_words(notice))


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p)  # type: ignore[untyped-decorator]
def _listener(text: bytes) -> bool:
    event = json.loads(text)
    if "notice" not in event:
        return _watchers[-1](event)
    _tell_once(event["notice"])
    return True


@functools.cache
def _library() -> ctypes.CDLL:
    # conda's PyTorch has another copy of LLVM's runtime, and whichever starts second would end the process.
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "true")
    library = ctypes.CDLL(str(FOLDER / "lib/libpragmanet_python.so"))
    library.pragmanet_call.restype = ctypes.c_char_p
    library.pragmanet_listen(_listener)
    return library


def _rest_gnu_threads() -> None:
    """pip's PyTorch has GNU's runtime, whose idle threads would spin for the first 5 ms of our work."""
    if hasattr(_process, "omp_pause_resource_all") and not hasattr(_process, "kmp_set_blocktime"):
        _process.omp_pause_resource_all(_SOFT_PAUSE)


def _in_own_words(message: str) -> str:
    """With options as keywords."""
    message = re.sub(r"'[a-z]+(-[a-z]+)+'|options are: .*", lambda found: found[0].replace("-", "_"), message)
    return re.sub(r"\bno_(shuffle|augment)\b", r"\1", message)


def _encoded(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"address": value.ctypes.data, "size": value.size, "type": value.dtype.name}
    return list(os.fsencode(value))


def options_from(keywords: Mapping[str, Any]) -> list[tuple[str, str]]:
    """As the command line has them. None leaves one out."""
    options = []
    for key, value in keywords.items():
        name = key.replace("_", "-")
        if value is None:
            continue
        if name in ("shuffle", "augment"):
            name, value = f"no-{name}", not value
        if isinstance(value, Mapping):
            words = [f"{part}={str(it).lower() if isinstance(it, bool) else it}" for part, it in value.items()]
        elif isinstance(value, bool | np.bool_):
            words = ["on" if value else "off"]
        else:
            words = [str(it) for it in np.asarray(value, dtype=object).ravel()]
        options += [(name, word) for word in (words if name in ("set", "freeze") else [",".join(words)])]
    return options


def call(name: str, **request: Any) -> Any:
    """Arrays must be contiguous, and of bytes or float32. Paths must be Paths."""
    with _lock:
        library = _library()
        spin = library.kmp_get_blocktime() if hasattr(library, "kmp_set_blocktime") else None
        try:
            if spin is not None:
                library.kmp_set_blocktime(min(spin, SPIN_MS))
                _rest_gnu_threads()
            reply = json.loads(library.pragmanet_call(name.encode(), json.dumps(request, default=_encoded).encode()))
        finally:
            if spin is not None:
                library.kmp_set_blocktime(spin)
    if "error" in reply:
        raise (MemoryError if "memory" in reply else Error)(_in_own_words(reply["error"]))
    return reply["result"]


def free_with(owner: object, kind: str, handle: int) -> None:
    """But not at exit, when another thread may still be in the library."""
    finalizer: Any = weakref.finalize(owner, call, f"free_{kind}", **{kind: handle})
    finalizer.atexit = False


@contextmanager
def watching(watch: Callable[[Event], bool]) -> Iterator[None]:
    """No exception can pass through the library. So one from `watch`, or Ctrl-C, stops the training after its step,
    and is raised afterwards."""
    failures: list[BaseException] = []

    def guarded(event: Event) -> bool:
        try:
            return watch(event) and not failures
        except BaseException as failure:
            failures.append(failure)
            return False

    def interrupt(number: int, frame: Any) -> None:
        try:
            assert callable(earlier)
            earlier(number, frame)
        except BaseException as failure:
            failures.append(failure)

    earlier = signal.getsignal(signal.SIGINT)
    catches = threading.current_thread() is threading.main_thread() and callable(earlier)
    with _lock:
        _watchers.append(guarded)
        try:
            if catches:
                signal.signal(signal.SIGINT, interrupt)
            yield
        finally:
            if catches:
                signal.signal(signal.SIGINT, earlier)
            _watchers.pop()
    if failures:
        raise failures[0]
