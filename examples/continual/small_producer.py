"""Stands in for a simulation: writes particles whose momenta drift, as an openPMD series."""

import argparse
import json

import numpy as np
import openpmd_api as io

STEPS = 30
PARTICLES = 512
# SST's default transports need RDMA or UCX.
SETTINGS = {
    "adios2": {"engine": {"parameters": {"DataTransport": "WAN", "ControlTransport": "sockets"}}}
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("series", help="ends in .sst for a stream, or .bp for a file")
    series = io.Series(parser.parse_args().series, io.Access.create, json.dumps(SETTINGS))
    random = np.random.default_rng(0)
    for step in range(STEPS):
        positions = random.uniform(-1, 1, PARTICLES) + step / STEPS
        iteration = series.write_iterations()[step]
        for name, values in (("position", positions), ("momentum", np.sin(3 * positions))):
            record = iteration.particles["e"][name]["x"]
            record.reset_dataset(io.Dataset(values.dtype, values.shape))
            record.store_chunk(values)
        iteration.close()
    series.close()
    print(f"wrote {STEPS} steps")


if __name__ == "__main__":
    main()
