from tests.report.support import odd_data, odd_run, report  # noqa: F401
from tests.training.support import classifier, encoder, private_cache, shapes  # noqa: F401
