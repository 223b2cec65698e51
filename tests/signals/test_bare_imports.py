import subprocess
import sys

MODULES = [
    "training",
    "sector_lstm.model",
    "sector_lstm.network",
    "takeuchi.model",
    "takeuchi.pretraining",
    "pricing.networks",
    "portfolio.network",
    "timing.networks",
]
ABSENT = ["lazy_loader", "pyarrow", "pydantic", "safetensors", "typer", "loguru", "exchange_calendars"]


def test_features_networks_and_training_need_only_torchs_stack():
    hide = f"import sys; sys.modules.update(dict.fromkeys({ABSENT}))"
    imports = "; ".join(f"import paperdesk.signals.{name}" for name in MODULES)
    subprocess.run([sys.executable, "-c", f"{hide}; {imports}"], check=True)
