"""Find and repair drift between GPU ledgers and the hardware.

`__version__` is the whole public Python API. Every submodule is private and may change in any release:
programs use the command line and its JSON, which docs/automation.md describes.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
