"""A report's figures, one at a time."""

from typing import TYPE_CHECKING

from .material import Material

if TYPE_CHECKING:
    from .exhibit import Exhibit


class Study(Material):
    """Runs and data, opened once; the arguments are those of `explain`."""

    def exhibit(self, name: str) -> "Exhibit":
        """One figure of the report, with its numbers. Raises `NotApplicable` if it cannot be made."""
        from .sections import make  # loads matplotlib

        with self.devices.borrowed():
            return make(name, self)
