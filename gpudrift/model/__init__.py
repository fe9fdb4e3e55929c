"""The records that every other layer shares. No I/O, and no import from the rest of gpudrift."""
