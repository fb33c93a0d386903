"""Every benchmark, as one Markdown table. It takes over half an hour and 10 GB of temporary space."""

import subprocess
import sys
from pathlib import Path

SCRIPTS = (
    "traces",
    "service",
    "sql",
    "cluster",
    "replay",
    "hangs",
    "diagnosis",
    "real_diagnosis",
    "op_summary",
    "scalars",
    "dumps",
    "model_graph",
    "upload",
)


def main() -> None:
    print("| Work | Measured | Target | Detail |\n|---|--:|---|---|", flush=True)
    scripts = [Path(__file__).with_name(f"{name}.py") for name in sys.argv[1:] or SCRIPTS]
    failed = [script.name for script in scripts if subprocess.run([sys.executable, script], check=False).returncode]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
