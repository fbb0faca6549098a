"""Samples where the main thread is, while its rank is suspected of being slow."""

from __future__ import annotations

import collections
import gc
import os
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from types import FrameType

    from rankrun_hook import Hook

hook: Hook = globals()["hook"]  # Hook.load has put it there
reporter = hook.load("rankrun_reporter")

LIBRARIES = ("/site-packages/", "/dist-packages/", "/lib/python", "/lib64/python", "<frozen ")
MOST_PLACES = 16


class Profile:
    def __init__(self) -> None:
        self.samples = self.loader_samples = self.io_samples = 0
        self.places: collections.Counter[str] = collections.Counter()
        self.collecting_time = self.collection_began = 0.0
        gc.callbacks.append(self.on_collection)

    def close(self) -> None:
        gc.callbacks.remove(self.on_collection)

    def on_collection(self, phase: str, _: object) -> None:
        """The collector holds the GIL, so no sample could find the main thread there."""
        now = time.monotonic()
        if phase == "stop" and self.collection_began:
            self.collecting_time += now - self.collection_began
        self.collection_began = now

    def take_sample(self) -> None:
        frame: FrameType | None = reporter.read_main_thread("_current_frames")
        place, is_loading = "", False
        while frame:
            path = frame.f_code.co_filename
            is_loading = is_loading or path.endswith("/torch/utils/data/dataloader.py")
            if not place and not any(each in path for each in LIBRARIES):
                place = f"{path}:{frame.f_lineno} in {frame.f_code.co_name}"
            frame = frame.f_back
        self.samples += 1
        self.loader_samples += is_loading
        self.places[place] += bool(place)
        with open(f"/proc/self/task/{os.getpid()}/stat", "rb", buffering=0) as file:
            self.io_samples += file.read(512).rpartition(b") ")[2].startswith(b"D")

    def describe(self) -> dict[str, object]:
        places = self.places.most_common(MOST_PLACES)
        return {
            "samples": self.samples,
            "loader_samples": self.loader_samples,
            "io_samples": self.io_samples,
            "collecting_ms": int(self.collecting_time * 1000),
            "places": [place for place, _ in places],
            "place_samples": [count for _, count in places],
        }


take_sample = Profile.take_sample  # Hook.call takes the name of a module's attribute
