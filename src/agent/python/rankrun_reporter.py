"""Tells the agent of exceptions, stacks and progress."""

from __future__ import annotations

import _signal
import _thread
import gc
import os
import select
import sys
import time
from _json import encode_basestring_ascii

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from rankrun_hook import Hook

hook: Hook = globals()["hook"]  # Hook.load has put it there

POLL_MILLISECONDS = 400
# It is prime, so that the samples do not keep in step with the training.
PROFILING_MILLISECONDS = 19
MOST_FRAMES, MOST_CHAINED, LONGEST_MESSAGE = 40, 6, 4000

# Python must not finalise while the thread is inside PyTorch, or the process would abort.
busy = _thread.RLock()
exit_reports: list[Callable[[], object]] = []
has_thread = False
is_finished = False
has_reported_uncaught = False
progress: object = None
profile: Any = None
describe_figures: Callable[[], str | None] = str
figures: str | None = ""


def encode(value: Any) -> str:
    """The json module is not used, as the program may be in the middle of importing it."""
    if isinstance(value, dict):
        pairs = (f'"{key}":{encode(each)}' for key, each in value.items() if each is not None)
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list) and value and type(value[0]) is int:
        return str(value)
    if isinstance(value, list):
        return "[" + ",".join(map(encode, value)) + "]"
    if isinstance(value, str):
        text = value.replace("\0", "").encode(errors="backslashreplace").decode()
        return encode_basestring_ascii(text)
    return str(value).lower()


def send(**fields: object) -> None:
    """Never waits for the agent. The agent drops a line that was cut short."""
    if hook.is_connected():
        try:
            os.write(hook.fd, f"\n{encode(fields)}\n".encode())
        except OSError:
            return


def describe_frames(places: list[tuple[FrameType, int]]) -> list[str]:
    """Both lists have the innermost frame first."""
    return [
        f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
        for frame, line in places
        if not frame.f_code.co_filename.startswith(hook.archive + "/")
    ][:MOST_FRAMES]


def describe_stack(frame: FrameType | None) -> list[str]:
    places = []
    while frame:
        places.append((frame, frame.f_lineno))
        frame = frame.f_back
    return describe_frames(places)


def describe_exception(error: BaseException) -> dict[str, object]:
    places, traceback = [], error.__traceback__
    while traceback:
        places.append((traceback.tb_frame, traceback.tb_lineno))
        traceback = traceback.tb_next
    kind = type(error)
    module = "" if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}."
    try:
        message = str(error)
    except Exception:
        message = ""
    if len(message) > LONGEST_MESSAGE:  # a nested traceback has its error at the end
        message = f"{message[: LONGEST_MESSAGE // 2]}\n{message[-LONGEST_MESSAGE // 2 :]}"
    frames = describe_frames(places[::-1])
    return {"type": module + kind.__qualname__, "message": message, "frames": frames}


def describe_chain(error: BaseException | None) -> list[dict[str, object]] | None:
    """The oldest exception comes first. A group is represented by its first member."""
    chain: list[BaseException] = []
    while error is not None:
        while type(error).__name__.endswith("ExceptionGroup"):
            error = getattr(error, "exceptions")[0]  # noqa: B009
        # A member that is raised again has its own group as its context.
        if any(error is each for each in chain):
            break
        chain.insert(0, error)
        context = None if error.__suppress_context__ else error.__context__
        error = context if error.__cause__ is None else error.__cause__
    del chain[1 : 1 - MOST_CHAINED]
    return [describe_exception(each) for each in chain] or None


def list_collectives(has_failed: bool) -> Any:
    return None if progress is None else hook.call("rankrun_collectives", "describe", has_failed)


def report_uncaught() -> None:
    """The program may have replaced the excepthook, so this is also tried at other times."""
    global has_reported_uncaught
    error = getattr(sys, "last_value", None)
    if error is None or has_reported_uncaught or isinstance(error, KeyboardInterrupt):
        return
    # Debuggers and test runners set last_value too, for exceptions that they have caught.
    outermost = error.__traceback__ and error.__traceback__.tb_frame.f_code.co_name
    if outermost in (None, "<module>", "_run_module_as_main"):
        has_reported_uncaught = True
        send(uncaught=describe_chain(error))
        send(collectives=list_collectives(has_failed=True))


def report_progress() -> bool:
    global progress
    if "rankrun_collectives" not in hook.modules:
        return False
    former, progress = progress, hook.call("rankrun_collectives", "count")
    if former != progress:
        send(progress=True)
    return bool(former != progress)


def report_figures() -> None:
    global figures
    former, figures = figures, describe_figures()
    if figures and figures != former:
        send(figures=figures)


def answer(frame: FrameType | None, handled: BaseException | None = None) -> None:
    """Runs on the hook's thread, or without one in a signal handler of the main thread."""
    report_uncaught()
    handled = sys.exc_info()[1] if not has_thread else handled
    is_error = isinstance(handled, Exception) and not isinstance(handled, StopIteration)
    send(stack=describe_stack(frame), handling=describe_chain(handled) if is_error else None)


def read_main_thread(name: str) -> Any:
    """Python 3.11 can deadlock if it collects garbage within these functions of sys."""
    is_paused = sys.version_info[:2] == (3, 11) and gc.isenabled()
    if is_paused:
        gc.disable()
    try:
        read: Any = getattr(sys, name, dict)
        return read().get(hook.main_thread)
    finally:
        if is_paused:
            gc.enable()


def answer_from_thread() -> None:
    if not report_progress():  # reading the collectives costs too much for a job that advances
        send(collectives=list_collectives(has_failed=has_reported_uncaught))
    handled = read_main_thread("_current_exceptions")
    answer(
        read_main_thread("_current_frames"), handled[1] if isinstance(handled, tuple) else handled
    )


def answer_with_arrivals(most: int, is_profiled: bool) -> None:
    global profile
    heard, began = time.time_ns() // 1000, time.thread_time()
    arrivals = hook.call("rankrun_collectives", "describe_arrivals", most) or {}
    arrivals.update(heard=heard, cost=int((time.thread_time() - began) * 1e6))
    send(arrivals=arrivals, profile=profile and profile.describe())
    if profile and not is_profiled:
        profile.close()
    profile = (profile or hook.call("rankrun_profile", "Profile")) if is_profiled else None


def obey(requests: bytes) -> None:
    for kind, *arguments in map(bytes.split, dict.fromkeys(requests.splitlines())):
        if kind == b"arrivals":
            answer_with_arrivals(int(arguments[0]), arguments[1] == b"1")
        elif kind == b"stack":
            answer_from_thread()


def serve() -> None:
    try:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, _signal.valid_signals() - {_signal.SIGURG})
        send(thread=_thread.get_native_id())
        requests = select.poll()
        requests.register(hook.fd, select.POLLIN)
        next_report = 0.0
        while True:
            is_asked = requests.poll(PROFILING_MILLISECONDS if profile else POLL_MILLISECONDS)
            with busy:
                if is_finished or not hook.is_connected():
                    return
                asked = os.read(hook.fd, 1 << 16) if is_asked else b""
                if is_asked and not asked:
                    return
                report_uncaught()
                obey(asked)
                if profile:
                    hook.call("rankrun_profile", "take_sample", profile)
                if not is_asked and (not profile or time.monotonic() >= next_report):
                    next_report = time.monotonic() + POLL_MILLISECONDS / 1000
                    report_progress()
                    report_figures()
    except Exception:
        return


def start_thread() -> None:
    """Only for programs that have threads anyway: one more would change what fork does."""
    global has_thread
    if not has_thread:
        _thread.start_new_thread(serve, ())
        has_thread = True


def finish() -> None:
    global is_finished
    is_finished = True
    if busy.acquire(timeout=5):
        report_uncaught()
        report_figures()
        for report in exit_reports:
            report()
