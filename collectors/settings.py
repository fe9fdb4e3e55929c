from msgspec import Struct


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the configuration file. Its keys are public: add to them, never rename or remove.

    A ValueError from `__post_init__` is shown as a configuration error.
    """
