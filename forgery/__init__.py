"""Face-forgery research: an attention-map detector and PNCC-guided generators."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from forgery.api import Run, load_detector, load_generators, train
    from forgery.detection.batch import Batch
    from forgery.detection.contract import check_model
    from forgery.detection.output import Output
    from forgery.errors import UserError

_PACKAGE_DIRECTORY = Path(__file__).parent
# The parent of conf/ and experiments/: the package directory in a wheel, the repository root in a checkout.
HOME = _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "conf").is_dir() else _PACKAGE_DIRECTORY.parent

__all__ = ["HOME", "Batch", "Output", "Run", "UserError", "check_model", "load_detector", "load_generators", "train"]
_MODULE_BY_NAME = {
    "Batch": "forgery.detection.batch",
    "Output": "forgery.detection.output",
    "UserError": "forgery.errors",
    "check_model": "forgery.detection.contract",
}


def __getattr__(name: str) -> Any:
    """Import the public attribute `name` on first access."""
    if name not in __all__:
        raise AttributeError(f"module 'forgery' has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_NAME.get(name, "forgery.api")), name)
