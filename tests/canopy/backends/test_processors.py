"""Code for other processors than this one: run if it can be, and else only generated."""

import platform

import llvmlite.binding as llvm
import numpy as np
import pytest

import canopy
from canopy.backends.cpu import pool_code
from canopy.backends.llvm import native
from tests.canopy.common import noise


async def mixture(site, u, v, index):
    around = await site.gather(u, site.grid.neighbors)
    far = await site.read(v, at=(await site.read(index), 1))
    site.write(u, around[0] @ around[1] + around[2] * around[3] * np.float32(0.5))
    site.write(v, np.exp(-far * far) + np.sin(far) * site.random())
    return far


def swept(engine):
    job = canopy.Job(engine=engine)
    grid = job.grid((7, 10), ("periodic", "open"))
    u, v = grid.from_numpy(noise((7, 10, 2, 2), "complex64")), grid.from_numpy(noise((7, 10)))
    fields = u, v, grid.from_numpy(noise((7, 10), int))
    return job, fields, (job.sweep(mixture, *fields), u.to_numpy(), v.to_numpy())


def aim_at(monkeypatch, triple, cpu):
    target = llvm.Target.from_triple(triple)
    monkeypatch.setattr(
        native, "_target_machine", lambda: target.create_target_machine(cpu, jit=True)
    )
    monkeypatch.setattr(native, "toolchain", lambda: cpu)
    monkeypatch.setattr(native, "has_feature", lambda x: cpu == "haswell" and x == "avx2")
    monkeypatch.setattr(native, "has_fma", lambda: cpu != "x86-64")
    monkeypatch.setattr(native, "compile_ir", native.NativeCode)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it runs x86 code")
@pytest.mark.parametrize(
    ("cpu", "width", "register"), [("x86-64", 16, "xmm"), ("haswell", 32, "ymm")]
)
def test_older_x86_processors_get_right_code_of_their_width(cpu, width, register, monkeypatch):
    if cpu == "haswell" and not native._llvm().get_host_cpu_features()["avx2"]:
        pytest.skip("this host has no AVX2")
    monkeypatch.setenv("CANOPY_VECTOR_BYTES", str(width))
    aim_at(monkeypatch, native._llvm().get_process_triple(), cpu)
    job, fields, found = swept("compiled")
    for ours, theirs, tolerance in zip(
        found, swept("actors")[2], (1e-13, 1e-5, 1e-13), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=tolerance)
    assembly = job.assembly(mixture, *fields)
    assert register in assembly and "zmm" not in assembly


def test_arm_gets_neon_code(monkeypatch):
    monkeypatch.setenv("CANOPY_VECTOR_BYTES", "16")
    job, fields, _ = swept("compiled")
    pool = native.NativeCode(pool_code.source())
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    arm = llvm.Target.from_triple("aarch64-unknown-linux-gnu")
    monkeypatch.setattr(native, "_target_machine", lambda: arm.create_target_machine("neoverse-n1"))
    assert "fmla\tv" in job.assembly(mixture, *fields)
    assert "casal" in pool.assembly()
