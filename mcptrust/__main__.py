import sys
from pathlib import Path

# `python -m` puts the working directory first, where a scanned `webbrowser.py` would be imported and run.
if not sys.flags.safe_path and Path(sys.path[0]).resolve() == Path().resolve():
    del sys.path[0]

from mcptrust.cli import main

main()
