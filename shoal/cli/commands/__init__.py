"""One module per command. Heavy imports are inside the command functions, to keep `--help` fast."""
