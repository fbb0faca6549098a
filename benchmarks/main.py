"""Runs the benchmarks and prints their table."""

import argparse
import re
import tempfile
from pathlib import Path

import bad_hosts
import continuing
import engines
import faults
import lost_time
import measuring
import one_host
import over_ssh
import placement
import preloading
import preparing
import restarting
import scale
import stragglers
import watching
from launchers import LAUNCHERS, REPO, Row

BENCHMARKS = {
    each.__name__: each
    for each in (
        lost_time.lost_time,
        one_host.start,
        over_ssh.ssh,
        engines.engines,
        preparing.preparing,
        one_host.failure,
        restarting.restarting,
        bad_hosts.gate_cost,
        bad_hosts.deep_check,
        bad_hosts.shrinking,
        continuing.continuing,
        preloading.preloading,
        scale.many_hosts,
        scale.many_ranks,
        one_host.output,
        one_host.footprint,
        placement.planning,
        placement.job_file,
        measuring.measuring,
        placement.training,
        faults.faults,
        watching.library_faults,
        watching.hangs,
        watching.python_hook,
        stragglers.slow_ranks,
        stragglers.healthy_ranks,
        stragglers.watching_cost,
    )
}


def markdown(row: Row) -> str:
    cells = [row.work, *(row.cells.get(name, "") for name in LAUNCHERS), row.remark]
    return f"| {' | '.join(cells)} |\n"


def with_figures(page: str, table: str) -> str:
    """The rows that the page opens with are renewed there, and left out of the long table."""
    for work in re.findall(r"(?m)^\| [^|]+ \|", page[: page.index("| Work |")])[1:]:
        row = re.compile(rf"(?m)^{re.escape(work)}.*\n")
        (measured,) = row.findall(table)
        page, table = row.sub(measured, page, count=1), row.sub("", table)
    return re.sub(r"(?m)^\| Work .*\n(\|.*\n)*", table, page, count=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; default all"
    )
    parser.add_argument(
        "--write", action="store_true", help="run all, and update docs/performance.md"
    )
    args = parser.parse_args()
    if set(args.names) - BENCHMARKS.keys() or (args.names and args.write):
        parser.error(f"give --write, or some of {', '.join(BENCHMARKS)}")

    table = (
        markdown(Row("Work", {name: name for name in LAUNCHERS}))
        + "|---" * (len(LAUNCHERS) + 2)
        + "|\n"
    )
    print(table, end="")
    for name in args.names or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="bench-", dir="/tmp") as scratch:
            rows = "".join(map(markdown, BENCHMARKS[name](Path(scratch))))
        print(rows, end="", flush=True)
        table += rows
    if args.write:
        page = REPO / "docs/performance.md"
        page.write_text(with_figures(page.read_text(), table))


if __name__ == "__main__":
    main()
