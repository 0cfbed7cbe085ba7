"""Time `index-gather` on 512 nodes with multithreading off, where each request is a transfer.

It is run as a script by older checkouts too, so it uses only what is released.
"""

import json
import sys
import time

import canopy
from programs import index_gather


def gather(requests, machine):
    job = canopy.Job(machine=machine, nodes=512, multithreading=False, engine="compiled", workers=1)
    began = time.perf_counter()
    checksum = index_gather.main(job, size=requests)["checksum"]
    report = job.report()
    elapsed = time.perf_counter() - began
    return elapsed, canopy.__file__, report.transfers, report.emulated_seconds, checksum


if __name__ == "__main__":
    gather(int(sys.argv[1]), sys.argv[2])  # so that importing and compiling do not count
    print(json.dumps(gather(int(sys.argv[1]), sys.argv[2])))
