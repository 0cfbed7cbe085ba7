"""Tasks whose reads take their addresses from earlier replies, with rounds merged."""

import random

import numpy as np

from tests.canopy.random_tasks.grammar import listed
from tests.canopy.random_tasks.trial import SITES, Trial, indented, with_one_unusual

HALF, READS = SITES // 2, 5
# Each leads to the other node, and needs the replies that it names.
ADDRESSES = """
there; there + {a} % 4; there + ({a} + {b}) % 4; there + (1 if {a} < 0 else 2)
there + [3, 0][{a} % 2]; there + int(np.array([{a}, {b}]).max() * 0.5) % 4
"""


def write(seed):
    rng, rounds, lines = random.Random(seed), {}, [f"there = {HALF} * (site.coords[0] < {HALF})"]
    for n in range(rng.randint(2, READS)):
        template = rng.choice(listed(ADDRESSES)) if rounds else "there"
        address = template.format(**{x: rng.choice([*rounds] or [""]) for x in "ab"})
        rounds[f"r{n}"] = 1 + max((rounds[x] for x in rounds if x in address), default=0)
        lines.append(f"r{n} = await site.read(links[{n}], at={address})")
    lines.append(f"site.write(out, {' + '.join(rounds)})")
    links = with_one_unusual(rng, range(9), rng.choice([-1, 2**40]), seed % SITES, int)
    return Trial(
        "async def task(site, links, out):\n" + indented(lines),
        [np.column_stack([links] * READS), np.zeros(SITES, int)],
        options={"nodes": 2, "merge_rounds": True},
        transfers=2 * max(rounds.values()),
    )
