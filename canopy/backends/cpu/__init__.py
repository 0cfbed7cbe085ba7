"""The back end for the host's cores: one SIMD lane a site."""
