"""Random programs under random settings of coalescing, against the oracle and the default."""

import pytest

import canopy
from tests.canopy.common import model_figures
from tests.canopy.policy_cases import Case

AHEAD = canopy.Machine.load("qpace").with_settings({"transfers.posting": "ahead"})


@pytest.mark.parametrize("seed", range(18))
def test_every_engine_has_the_oracles_counts_and_the_defaults_values(seed):
    case, machine = Case(seed), ["acpmaps", "qpace", AHEAD][seed % 3]
    expected, figures = case.expected(), []
    for engine in ("compiled", "actors"):
        job = case.job(machine=machine, engine=engine)
        values, counts = case.run(job)
        assert counts == expected
        assert values == case.run(case.job(engine=engine, coalescing=None))[0]
        figures.append(model_figures(job))
    if case.is_regular:
        job = case.job(machine=machine, predict=True)
        assert case.run(job)[1] == expected
        figures.append(model_figures(job))
    assert all(x == figures[0] for x in figures)
