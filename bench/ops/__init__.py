"""Times every op beside its reference and each installed peer. Run `python -m bench.ops --help`."""
