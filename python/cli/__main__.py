import sys

from . import main

sys.exit(main(own_process=True))
