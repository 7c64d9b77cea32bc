from tests.training.support import classifier, encoder, private_cache, shapes  # noqa: F401
