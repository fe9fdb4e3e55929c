"""Option types for lengths of time."""

from typing import Any

import click


class Duration(click.ParamType[float]):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        from gpudrift.state.times import parse_duration

        seconds = parse_duration(str(value))
        if seconds is None:
            self.fail(f"{value!r} is not a duration such as 90s, 10m, 8h or 7d.", param, ctx)
        return seconds
