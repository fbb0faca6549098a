"""Logs in the shapes that training programs print, with chosen figures."""

import json


def clock(seconds):
    whole = int(seconds) % 86400
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{seconds % 60:09.6f}"


def time_history(rates, batch=128, start=1000):
    lines, now = [f"I0826 {clock(start)} 1 trainer.py:329] Global batch size: {batch}"], start
    for index, rate in enumerate(rates):
        now += 100 * batch / rate
        lines.append(
            f"I0826 {clock(now)} 1 keras_utils.py:133] TimeHistory:"
            f" {100 * batch / rate:.2f} seconds,"
            f" {rate:.2f} examples/second between steps {index * 100} and {index * 100 + 100}"
        )
    return "\n".join(lines) + "\n"


def mxnet(rate, ranks, batch, steps=120, warm_up=20):
    """Every rank prints the whole job's speed. The first steps take twice as long."""
    lines, now = [], 86395
    for step in range(steps):
        speed = rate / 2 if step < warm_up else rate
        now += batch * ranks / speed
        lines += [
            f"[1,{rank}]<stderr>:2020-09-01 {clock(now).replace('.', ',')}:INFO: Epoch[0]"
            f" Batch [{step}-{step}]\tSpeed: {speed:.2f} samples/sec\tLR: 0.1\t"
            for rank in range(ranks)
        ]
    return "\n".join(lines) + "\n"


def mllog(key, time, **metadata):
    return f":::MLLOG {json.dumps({'time_ms': time, 'key': key, 'metadata': metadata})}\n"


def write_runs(site, directory, rates):
    for number, rate in enumerate(rates, 1):
        site.write(f"{directory}/run_{number}.log", time_history([1, rate, rate]))
