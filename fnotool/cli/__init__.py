"""The command line. A command imports its workflow in its body, so that help never loads torch."""
