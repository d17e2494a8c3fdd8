"""The command line. A command imports its workflow in its body, so that help never loads torch."""

import gc

# Most objects come from imports and live to the end, and looking for garbage in them slows the start.
gc.set_threshold(100_000)
