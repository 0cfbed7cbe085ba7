"""The commands that the launches run. One rank runs them all, and is the reference."""

from tests.launching import ROOT

CHROMA_FILE = ROOT.parent / "shared/data/gauge/chroma_gfix.cfg1"
RELAY = (4, 3, 1, 2)  # one chain runs on these numbers of ranks in turn
LEG = 3  # its sweeps on each

CHAIN = "run heatbath --lattice 4x2x2x2 --warmup 0"

# Each command, and the numbers of ranks that run it.
PROGRAMS = {
    "jacobi": ("run jacobi --size 7x5 --iterations 5 --outside 900 --out jacobi.png", 2, 3, 4),
    "fft": ("run fft --size 4x8 --out fft.npy", 2, 3, 4),
    "transpose": ("run fft --method transpose --input fft.npy --out transpose.npy", 2, 3, 4),
    "index-gather": ("run index-gather --size 50 --table 3 --out index-gather.npy", 2, 3, 4),
    "histogram": ("run histogram --size 50 --table 3 --out histogram.npy", 2, 3, 4),
    "sparse-cg": (
        "run sparse-cg --size 4x5 --iterations 4 --order rcm --storage blocked --out sparse-cg.npy",
        3,
    ),
    "csr": ("run sparse-cg --size 4x5 --iterations 4 --order rcm --storage csr --out csr.npy", 3),
    "pagerank": ("run graph --scale 5 --edge-factor 3 --iterations 4 --out pagerank.npy", 3),
    "bfs": ("run graph --scale 5 --edge-factor 3 --algorithm bfs --out bfs.txt", 3),
    "components": ("run graph --scale 5 --edge-factor 1 --algorithm components --out parts.txt", 3),
    "dealt": ("run sparse-cg --size 4x5 --iterations 4 --partition cyclic --out dealt.npy", 2),
    "metis": (
        "run sparse-cg --size 6x5 --iterations 4 --storage csr --partition metis --out metis.npy",
        3,
    ),
    "search": ("run graph --scale 5 --algorithm bfs --partition metis --out search.txt", 2),
    "multigrid": ("run multigrid --size 4 --cycles 1 --cg --wide-halos --out multigrid.npy", 2),
    "cg": ("run cg --gauge given.nersc --source 1,0,1,1 --iterations 3", 3),
    "hmc": ("run hmc --start given.nersc --warmup 0 --trajectories 6 --save hmc.nersc", 3),
    "gauge": ("run gauge --file given.nersc --out gauge.ildg", 2),
    "stream": ("run stream --size 3 --repeats 1", 4),
    "su3": ("run su3 --products 5 --repeats 1", 2),
    "pingpong": ("run pingpong --sizes 128", 3),
    "compare": ("compare jacobi --size 7x5 --iterations 2", 2),
}
PION = "run cg --kappa 0.11 --time-boundary dirichlet --source 0,0,0,1 --pion --gauge"


def commands_for(ranks):
    lines = {name: line for name, (line, *counts) in PROGRAMS.items() if ranks in (1, *counts)}
    leg = RELAY.index(ranks)
    lines["leg"] = f"{CHAIN} --sweeps {LEG * (leg + 1)} --checkpoint chain.npz --save leg.nersc"
    lines["leg"] += " --resume" * bool(leg) + " --plot chain.svg" * (ranks == RELAY[-1])
    if ranks == 1:
        lines["chain"] = f"{CHAIN} --sweeps {LEG * len(RELAY)} --save chain.nersc"
    commands = {name: line.split() for name, line in lines.items()}
    if ranks == 2 and CHROMA_FILE.exists():
        commands["pion"] = [*PION.split(), str(CHROMA_FILE)]
    return commands
