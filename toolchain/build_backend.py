"""scikit-build-core's back end, which also asks for NVIDIA's compiler where the machine needs it."""

from typing import Any

import find_nvcc
from scikit_build_core import build


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    return build.get_requires_for_build_wheel(config_settings) + find_nvcc.requirements()


def get_requires_for_build_editable(config_settings: dict[str, Any] | None = None) -> list[str]:
    return build.get_requires_for_build_editable(config_settings) + find_nvcc.requirements()


def __getattr__(hook: str) -> Any:
    return getattr(build, hook)
