"""The names that an adapter lacks."""

import importlib.util
import sys
from functools import cached_property
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn


class Missing:
    """A module's ``__getattr__``. It looks in the ``installed`` build, which loads only then.

    Failing that, the name can still be imported, since code imports more than it uses. Calling it raises.
    """

    def __init__(self, module: str, installed: ModuleSpec | None) -> None:
        self.module, self.installed = module, installed

    @cached_property
    def _build(self) -> ModuleType | Exception | None:
        if self.installed is None or self.installed.loader is None:
            return None
        ours = sys.modules[self.module]
        try:
            build = importlib.util.module_from_spec(self.installed)
            sys.modules[self.module] = build  # where its own submodules look for it
            self.installed.loader.exec_module(build)
        except Exception as error:  # A broken build can raise anything.
            return error
        finally:
            sys.modules[self.module] = ours
        return build

    def __call__(self, name: str) -> Any:
        if not name.startswith("__") and isinstance(self._build, ModuleType) and hasattr(self._build, name):
            return getattr(self._build, name)
        if name.startswith("_"):
            raise AttributeError(f"module {self.module!r} has no attribute {name!r}")
        message = f"pointops.compat has no {self.module}.{name}"
        failure = self._build if isinstance(self._build, Exception) else None
        remedy = (
            f"the installed build does not load: {failure}" if failure else "it needs the original library"
        )

        def refuse(*arguments: Any, **options: Any) -> NoReturn:
            raise NotImplementedError(f"{message}, and {remedy}") from failure

        refuse.__name__ = refuse.__qualname__ = name
        return refuse
