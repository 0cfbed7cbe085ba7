"""The papers' programs. Each is one module that defines `main`, on Canopy's public names alone."""

import _canopy  # noqa: F401  (it finds this package's modules)
