"""Try many generated tasks: `python -m tests.canopy.random_tasks COUNT [FIRST_SEED]`."""

import collections
import gc
import multiprocessing
import os
import sys
import tempfile
import traceback

from tests.canopy.random_tasks.kinds import try_one

BATCH = 1000  # seeds for each new process, since LLVM keeps some memory for every kernel


def tally_of(seeds):
    gc.set_threshold(20_000)
    tally = collections.Counter()
    for seed in seeds:
        try:
            tally[try_one(seed)] += 1
        except Exception:
            tally["any", "differed"] += 1
            print(f"Seed {seed}:", traceback.format_exc(), flush=True)
    return tally


def main(count, first=0):
    seeds, tally = range(first, first + count), collections.Counter()
    batches = [seeds[start : start + BATCH] for start in range(0, count, BATCH)]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        with multiprocessing.Pool(maxtasksperchild=1) as pool:
            for part in pool.imap_unordered(tally_of, batches):
                tally += part
                print(f"{tally.total()} tried, {tally['any', 'differed']} differed", flush=True)
    for (kind, how), number in sorted(tally.items()):
        print(f"{kind:20}{how:10}{number:8}")
    return bool(tally["any", "differed"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
