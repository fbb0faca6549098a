"""Reads how far a rank is in each of PyTorch's process groups. All of it is private to PyTorch."""

from __future__ import annotations

import contextlib
import os
import pickle
import sys
import time
from typing import Any

# A quarter of what PyTorch would take, as the cost of reading a recorder grows with its size.
RECORDER_SIZE = "512"
SIZE_VARIABLES = ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")
KEPT_BEFORE_PENDING = 4
OLDEST_ARRIVAL = 3600 * 10**6
# In these the ranks may rightly pass tensors of different sizes.
UNEVEN = ("all_to_all", "gather", "scatter", "coalesced", "send", "recv")

torch: Any = sys.modules["torch"]
c10d: Any = sys.modules["torch.distributed.distributed_c10d"]
bindings = torch._C._distributed_c10d
# NCCL and Gloo have a Flight Recorder each.
recorders = [
    name for name in ("_dump_nccl_trace", "_dump_fr_trace") if hasattr(bindings, name + "_json")
]


def turn_recorders_on() -> None:
    """A recorder reads its size at its first use. The variable must not stay for the program."""
    if any(name in os.environ for name in SIZE_VARIABLES):
        return
    name = SIZE_VARIABLES[not hasattr(bindings, "_dump_fr_trace_json")]
    os.putenv(name, RECORDER_SIZE)
    try:
        for recorder in recorders:
            getattr(bindings, recorder)(False)
    finally:
        os.unsetenv(name)


def read_table(name: str) -> dict[Any, Any]:
    world = getattr(c10d, "_world", None)
    return dict(getattr(world, name) if world else getattr(c10d, "_" + name))


def count() -> int:
    """Changes whenever the rank has entered a collective."""
    total = 0
    for group in read_table("pg_names"):
        with contextlib.suppress(Exception):  # not every backend counts
            total += group._get_sequence_number_for_group()
    return total


def has_peers() -> bool:
    return any(len(ranks) > 1 for ranks in read_table("pg_group_ranks").values())


def prepare_for_cuda() -> None:
    """A dump asks CUDA about events.

    On a new thread that would put a context on device 0. It would also spoil a CUDA graph that the
    main thread is capturing, unless this thread's capture mode is the relaxed one.
    """
    if torch.cuda.is_initialized():
        candidates = [int(os.environ.get("LOCAL_RANK", 0)), *range(torch.cuda.device_count())]
        used = [each for each in candidates if each < torch.cuda.device_count()]
        torch.cuda.set_device(next(filter(torch._C._cuda_hasPrimaryContext, used)))
        ctypes, relaxed = sys.modules["ctypes"], 2
        if torch.version.hip:  # PyTorch has loaded HIP for all to see
            exchange = ctypes.CDLL(None).hipThreadExchangeStreamCaptureMode
        else:
            exchange = ctypes.CDLL("libcuda.so.1").cuThreadExchangeStreamCaptureMode
        exchange(ctypes.byref(ctypes.c_int(relaxed)))


def read_recorders() -> list[list[dict[str, Any]]]:
    """The pickle, which is this process's own, takes half as long as the JSON."""
    prepare_for_cuda()
    dumps = (getattr(bindings, recorder)(True, False, False) for recorder in recorders)
    return [pickle.loads(dump).get("entries", []) for dump in dumps]


def describe_entry(entry: dict[str, Any], now: int) -> dict[str, Any]:
    name = entry["profiling_name"].partition(":")[2].partition(" ")[0].lstrip("_")
    sizes = ["x".join(map(str, size)) or "1" for size in entry["input_sizes"]]
    is_comparable = sizes and not name.startswith(UNEVEN) and not name.endswith("coalesced")
    return {
        "number": entry["p2p_seq_id" if entry["is_p2p"] else "collective_seq_id"],
        "name": name,
        "shape": f"{'+'.join(sizes[:4])} {entry['input_dtypes'][0]}" if is_comparable else "",
        "is_p2p": entry["is_p2p"],
        "is_pending": not entry["retired"] and entry["state"] != "completed",
        "age_ms": max(0, now - entry["time_created_ns"]) // 1_000_000,
    }


def list_operations(entries: list[dict[str, Any]], now: int) -> list[dict[str, Any]]:
    """Under NCCL the members of a batch stay pending for ever. The batch's last entry counts."""
    operations: list[dict[str, Any]] = []
    for operation in (describe_entry(entry, now) for entry in entries):
        last = operations[-1] if operations else None
        if last and operation["name"] == "coalesced":
            last["is_pending"] = operation["is_pending"]
        elif last and all(last[key] == operation[key] for key in ("number", "is_p2p")):
            operations[-1] = {**operation, "shape": ""}
        else:
            operations.append(operation)
    return operations


def select_operations(operations: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The first pending collective and a few before it, and the first pending send or receive."""
    collectives = [each for each in operations if not each["is_p2p"]]
    pending = [place for place, each in enumerate(collectives) if each["is_pending"]]
    end = pending[0] + 1 if pending else len(collectives)
    transfers = [each for each in operations if each["is_p2p"] and each["is_pending"]]
    return collectives[max(0, end - KEPT_BEFORE_PENDING - 1) : end] + transfers[:1]


def describe_members(ranks: list[int]) -> dict[str, int]:
    stride = ranks[1] - ranks[0]
    is_regular = ranks == list(range(ranks[0], ranks[-1] + 1, stride))
    return {"size": len(ranks), "first": ranks[0], "stride": stride if is_regular else 0}


def describe(has_failed: bool) -> list[dict[str, Any]] | None:
    """After a failure the recorder calls the last collective retired, though it never completed."""
    if not recorders:
        return None
    by_dump = read_recorders()
    now = time.time_ns()
    newest = max(sum(by_dump, []), key=lambda entry: entry["time_created_ns"], default=None)
    if newest and has_failed:
        newest.update(retired=False, state="scheduled")
    members = read_table("pg_group_ranks")
    described = []
    for group, name in read_table("pg_names").items():
        if len(members[group]) < 2:
            continue
        # A group with two backends counts separately in each.
        for index, entries in enumerate(by_dump):
            own = [entry for entry in entries if entry["process_group"][0] == name]
            # A group without entries is unused, unless newer ones have pushed its entries out.
            if own or not entries or entries[0]["record_id"] == 0:
                operations = select_operations(list_operations(own, now))
                place = {"group": f"{index}/{name}", **describe_members(sorted(members[group]))}
                described += [{**place, **each} for each in operations or [{}]]
    return described


def list_collectives_by_group() -> dict[tuple[int, str], dict[int, dict[str, Any]]]:
    """The keys are a group's size and its name for the controller, and a collective's number."""
    members = read_table("pg_group_ranks")
    ranks = {name: members[group] for group, name in read_table("pg_names").items()}
    groups = {}
    for index, entries in enumerate(read_recorders()):
        by_name: dict[str, dict[int, dict[str, Any]]] = {}
        for entry in entries:
            if not entry["is_p2p"]:
                own = by_name.setdefault(entry["process_group"][0], {})
                own.setdefault(entry["collective_seq_id"], entry)
        for name, own in by_name.items():
            if len(ranks.get(name, ())) > 1:
                groups[len(ranks[name]), f"{index}/{name}/{min(ranks[name])}"] = own
    return groups


def describe_arrivals(most: int) -> dict[str, Any] | None:
    """Of the largest group that is in steady use. Pipeline stages differ by design, and the group
    that holds them all is seldom used.
    """
    groups = list_collectives_by_group()
    busiest = max(map(len, groups.values()), default=0)
    chosen = max((key for key, own in groups.items() if 8 * len(own) >= busiest), default=None)
    if chosen is None:
        return None
    own = groups[chosen]
    timed = [number for number, entry in own.items() if entry.get("duration_ms") is not None]
    first = end = max(timed or own) + 1
    now = time.time_ns() // 1000
    ages: list[int] = []
    while first - 1 in own and len(ages) < most:
        age = now - own[first - 1]["time_created_ns"] // 1000
        if not 0 <= age < OLDEST_ARRIVAL:
            break
        ages.append(age)
        first -= 1
    durations: list[Any] = [own[number].get("duration_ms") for number in range(first, end)]
    return {
        "group": chosen[1],
        "first": first,
        "answered": now,
        "ages": ages[::-1],
        "durations": None if None in durations else [int(1000 * each) for each in durations],
    }
