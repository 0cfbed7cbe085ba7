"""The compiled engine: a traced task becomes SIMD machine code, one site to a vector lane."""
