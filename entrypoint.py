"""The GitHub Action's entry point."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # Isolated mode leaves this folder off the import path.
    sys.path.insert(0, str(Path(__file__).resolve().parent))
    from mcptrust.github.action import main

    sys.exit(main())
