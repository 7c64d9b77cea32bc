"""Fails if two packages in this environment claim one file with different contents, so that one has lost it.

pip overwrites such a file without a word. Usage: VENV/bin/python scripts/shared_files.py
"""

import sys
from collections import defaultdict
from importlib import metadata

claims: dict[str, dict[str, str]] = defaultdict(dict)  # by file, each package's hash
for package in metadata.distributions():
    name = package.name
    for file in package.files or []:
        if file.hash:
            claims[str(file.locate())][name] = file.hash.value

clashes = [
    f"{file}: {' and '.join(hashes)}" for file, hashes in claims.items() if len(set(hashes.values())) > 1
]
if clashes:
    sys.exit("\n".join([f"Files that one package has overwritten: {len(clashes)}", *clashes[:10]]))
