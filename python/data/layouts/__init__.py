"""Which files, labels and splits a folder holds: users' folders, tables of labels, benchmarks."""
