"""Programs that hand a sweep's value to code of their own, under names that look harmless.

A prediction must refuse one, or count the sweeps of the real run.
"""

import canopy
from tests.canopy.random_tasks.grammar import Grammar, listed
from tests.canopy.random_tasks.trial import indented, loaded

RULES = {
    "value": listed("""
    math.sqrt({value}); abs({value}); ({value} * 2); sum([{value}, 0]); np.sqrt({value})
    float({value}); round({value}, 3); [{value}][0]; max({value}, 0); twice({value})
    """)
}
ATOMS = {
    "value": ["float(total)", "total"],
    "name": listed("log; print; sqrt; append; sweep; exp; show; mean; info"),
}
USES = """
NAME({value}); Own().NAME({value}); own.NAME({value}); list(map(NAME, [{value}]))
alias = NAME↵alias({value}); x = {value}↵NAME(x); (lambda x: NAME(x))({value})
"""
BODIES = ["if x < 1e-6: done.append(True)", "done.extend([1] * int(x < 1e-6))", "return x * 2"]
PROGRAM = """
done = []
def twice(x):
    return 2 * x
def NAME(x):
    BODY
class Own:
    def NAME(self, x):
        BODY
own = Own()
async def task(site, u):
    return await site.read(u)
def main(job):
    u = job.grid(2).field()
    for _ in range(3):
        total = job.sweep(task, u)
USE
        if done:
            break
    return job.report().sweeps
"""


def write(seed):
    grammar = Grammar(seed, RULES, ATOMS)
    use = indented([indented([grammar.fill(grammar.rng.choice(listed(USES)), 2)])])
    source = PROGRAM.replace("USE", use).replace("BODY", grammar.rng.choice(BODIES))
    return source.replace("NAME", grammar.expression("name", 0))


def run(source, with_source):
    sweeps = loaded(source)["main"](canopy.Job(engine="actors"))
    try:
        predicted = loaded(source, with_source)["main"](canopy.Job(predict=True))
    except canopy.PredictionError:
        return "refused"
    assert predicted == sweeps, f"{source}\n{predicted} sweeps for {sweeps}"
    return "predicted"
