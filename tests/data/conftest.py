from tests.training.support import private_cache  # noqa: F401
