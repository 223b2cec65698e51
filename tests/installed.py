"""Installs Paperdesk as users do, outside the checkout, and uses each install from a folder of its own.

python -m tests.installed            the last commit, as a wheel and from a git address, with all it needs
python -m tests.installed --quick    the working tree as a wheel, borrowing this environment's libraries
"""

import json
import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

ROOT = Path(__file__).parents[1]
MINE = """
from paperdesk import Strategy

class Mine(Strategy):
    def decide(self, view, account):
        return dict.fromkeys(view.history("returns", 5).sum().nsmallest(3).index, 0.3)
"""
# Importing every module finds a library that pyproject.toml lacks. Alembic alone can run its scripts.
IMPORT_ALL = """
import importlib, pkgutil, sys, paperdesk
assert paperdesk.__file__.startswith(sys.prefix), paperdesk.__file__
for module in pkgutil.walk_packages(paperdesk.__path__, "paperdesk."):
    if ".migrations." not in module.name:
        importlib.import_module(module.name)
"""


def run(*words, **options):
    print(
        "  ",
        *(Path(words[0]).name, *words[1:]) if "\n" not in str(words[-1]) else ["python -c ..."],
        flush=True,
    )
    done = subprocess.run(words, capture_output=True, text=True, timeout=3600, **options)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}That exited {done.returncode}.")
    return done.stdout


def new_environment(folder, borrowing):
    venv.create(folder, with_pip=True, symlinks=True)
    if borrowing:
        (packages,) = folder.glob("lib/*/site-packages")
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin"


def use(programs, folder):
    folder.mkdir()
    variables = {
        key: value for key, value in os.environ.items() if not key.startswith(("PAPERDESK", "PYTHON"))
    }
    options = {"cwd": folder, "env": variables | {"PAPERDESK_HOME": str(folder / "home")}}

    def paperdesk(line):
        return run(programs / "paperdesk", *line.split(), **options)

    run(programs / "python", "-c", IMPORT_ALL, **options)
    assert "demo-live (live, active)" in paperdesk("demo")

    (folder / "mine.py").write_text(MINE)
    shared = "mine.py:Mine --data demo-stocks --start 2022-11-01"
    replayed = json.loads(paperdesk(f"backtest {shared} --end 2022-11-30 --name own --format json"))
    paperdesk(f"account create paper {shared}")
    paperdesk("run --as-of 2022-11-30 --account paper")
    traded = json.loads(paperdesk("pnl paper --format json"))
    assert replayed["fills"] > 0
    assert (traded["fills"], traded["final_equity"]) == (replayed["fills"], replayed["final_equity"])
    assert "identical" in paperdesk("verify paper")

    paperdesk("report paper --out paper.html")
    assert "Plotly" in (folder / "paper.html").read_text("utf-8")
    paperdesk("account export own --out own.xlsx")
    browse_the_dashboard(programs, options)


def browse_the_dashboard(programs, options):
    """The first page, and everything that it links to or loads."""
    print("   paperdesk serve --port 0", flush=True)
    words = [programs / "paperdesk", "serve", "--port", "0"]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    ) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", first := server.stdout.readline())
            assert address, first
            fetch = build_opener(ProxyHandler({})).open
            paths = set(re.findall(r'(?:href|src)="(/[^"]*)"', fetch(address[0], timeout=60).read().decode()))
            assert any("paper" in path for path in paths), paths
            for path in paths:
                assert fetch(address[0] + path.replace("&amp;", "&"), timeout=60).read(), path
        finally:
            server.terminate()


def main(quick):
    with TemporaryDirectory(prefix="paperdesk-") as scratch:
        folder = Path(scratch)
        source = ROOT if quick else folder / "clone"
        if not quick:
            run("git", "clone", "--quiet", ROOT, source)
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, source)
        ways = {"wheel": next(folder.glob("*.whl"))} | ({} if quick else {"git": f"git+{source.as_uri()}"})
        for way, requirement in ways.items():
            print(f"From {requirement}", flush=True)
            programs = new_environment(folder / f"{way}-venv", borrowing=quick)
            how = ["--no-deps", "--ignore-installed"] if quick else ["-c", source / "constraints.txt"]
            run(programs / "pip", "install", *how, requirement)
            use(programs, folder / f"{way}-user")
    print("Every install works.")


if __name__ == "__main__":
    main(quick="--quick" in sys.argv)
