import gc
import sys

from . import main

gc.disable()  # until the command is loaded: see `commands.run`
sys.exit(main())
