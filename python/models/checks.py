"""Range checks for the fields of a config."""

import math


def check_range(config: object, low: float, high: float = math.inf, *, fields: str, group: str = "") -> None:
    """Raise unless each of the space-separated `fields` is None or a finite number in [low, high]."""
    for field in fields.split():
        value = getattr(config, field)
        if value is not None and not (low <= value <= high and math.isfinite(value)):
            expected = f"at least {low}" if high == math.inf else f"between {low} and {high}"
            raise ValueError(f"{group}{'.' if group else ''}{field} must be {expected}, got {value}")
