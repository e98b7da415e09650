"""Training and evaluation; needs the `train` extra."""

import os

# The networks are too small to gain from XLA's thread pool, which burns CPU beside a live controller.
os.environ.setdefault("PJRT_NPROC", "1")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
