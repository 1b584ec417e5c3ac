"""The albumentations package, imported with its network update check disabled."""

from forgery.environment import set_library_environment

with set_library_environment():
    import albumentations as A

__all__ = ["A"]
