"""The hopping term of staggered quarks, for use inside tasks.

    Kχ(x) = Σμ ημ(x) [Uμ(x) χ(x+μ) − Uμ†(x−μ) χ(x−μ)]

χ has one value for each colour. With even extents, K is anti-Hermitian and links even sites to
odd ones.
"""

from typing import Any

import canopy
from programs.qcd import su3


def eta(site: canopy.Site, mu: int) -> int:
    """The sign ημ: 1, (−1)^x, (−1)^(x+y) or (−1)^(x+y+z)."""
    return 1 - 2 * (sum(site.coords[:mu]) % 2)


async def hopping(site: canopy.Site, links: canopy.Field, chi: canopy.Field) -> Any:
    """Kχ."""
    total = 0
    for mu, step in enumerate(site.grid.axes):
        link, ahead = await site.read(links[mu]), await site.read(chi, step)
        back, behind = await site.gather([links[mu], chi], [-step, -step])
        difference = link @ ahead - su3.dagger(back) @ behind
        total += difference if eta(site, mu) > 0 else -difference
    return total
