import subprocess
import sys
from pathlib import Path

MODULES = ["takeuchi.model", "takeuchi.network", "pricing.model", "pricing.networks"]
MODULES += ["portfolio.model", "portfolio.network", "timing.model", "timing.search", "sector_lstm.model"]
ABSENT = [
    "lazy_loader",
    "pyarrow",
    "pydantic",
    "safetensors",
    "typer",
    "loguru",
    "exchange_calendars",
    "rich",
]

SCRIPT = f"""
import contextlib, importlib, sys

sys.modules.update(dict.fromkeys({ABSENT}))
for name in {MODULES}:
    importlib.import_module("paperdesk.signals." + name)
from benchmarks.cuda_training import main, torch

torch.set_num_threads(1)
sys.argv[1:] = "--device cpu --stocks 6 --epochs 12 --plain-epochs 1".split()
main()
torch.cuda.is_available = lambda: False
sys.argv[1:] = []
main()
"""


def test_training_and_its_gpu_benchmark_need_only_torchs_stack():
    root = Path(__file__).parents[2]
    run = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=root, capture_output=True, text=True, check=False
    )
    *progress, error = run.stderr.splitlines()
    assert progress[2].startswith("  epoch 1 of 1")
    assert (run.returncode, error.endswith("finds no cuda device. Use --device cpu.")) == (2, True)
    _, _, plain, ours, planted = (line.split() for line in run.stdout.splitlines())
    assert (plain[:3], ours[:2]) == (["plain", "loop", "cpu"], ["Paperdesk", "cpu"])
    assert float(ours[-2]) > 0.5 * float(planted[-1].rstrip(".")) > 0.03
