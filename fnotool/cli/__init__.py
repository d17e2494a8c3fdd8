"""The command line. A command imports its workflow in its body, so that help never loads torch."""

import atexit
import gc

# Most objects come from imports and live to the end, and looking for garbage in them slows the start and the exit.
gc.set_threshold(100_000)
atexit.register(gc.freeze)
