"""Commands: flags in, a few library calls, an exit status out."""
