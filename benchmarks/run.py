"""Run the benchmarks, each of which prints its table as Markdown.

python benchmarks/run.py [--neurovasc syn_data.csv] [NAME ...]
"""

import argparse
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
NAMES = sorted({path.stem for path in FOLDER.glob("*.py")} - {"measure", "run"})
TAKE_NEUROVASC = ("graphs", "training")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(NAMES)}")
    parser.add_argument("--neurovasc", help="the study's table; by default generated patients stand in")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no benchmark is named {', '.join(sorted(unknown))}")
    for name in options.names or NAMES:
        print(f"\n## {name}\n", flush=True)
        table = [options.neurovasc] if options.neurovasc and name in TAKE_NEUROVASC else []
        subprocess.run([sys.executable, FOLDER / f"{name}.py", *table], check=True)


if __name__ == "__main__":
    main()
