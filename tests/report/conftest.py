from tests.report.support import odd_data, odd_run, report, scenes, segmenter  # noqa: F401
from tests.training.support import classifier, encoder, private_cache, shapes  # noqa: F401
