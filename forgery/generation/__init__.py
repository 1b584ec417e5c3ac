"""The PNCC-guided generators."""

from typing import Literal

# ABM and its baselines. Defined here so that the CLI and the config can use the names without importing torch.
BlendName = Literal["abm", "paste", "adain", "histogram", "poisson_normal", "poisson_mixed", "poisson_mono"]
