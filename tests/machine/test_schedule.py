import attrs

from tests.machine.builders import halo_exchange


def test_the_digest_of_a_long_schedule_sees_any_small_change():
    schedule = halo_exchange((3,), 8, rounds=50_001, flops=1.0)
    digests = [schedule.digest()]
    assert attrs.evolve(schedule, flops=schedule.flops.copy()).digest() == digests[0]
    for places in [0], [1], [16], [0, 16], [0, 32], [16, 32], [70_000], [-1], [-4]:
        for factor in -1, 2, 1 + 2**-52:
            flops = schedule.flops.copy()
            flops[places] *= factor
            digests.append(attrs.evolve(schedule, flops=flops).digest())
    assert len(set(digests)) == len(digests)
