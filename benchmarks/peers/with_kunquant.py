"""KunQuant's Alpha158 on the panels in FOLDER/panels.npz, in its default float32. It needs a C++ compiler."""

import json
import os
import sys
from pathlib import Path
from time import perf_counter, process_time

import numpy as np
from KunQuant.Driver import KunCompilerConfig
from KunQuant.jit import cfake
from KunQuant.Op import Builder, Input, Output
from KunQuant.predefined.Alpha158 import AllData
from KunQuant.runner import KunRunner
from KunQuant.Stage import Function

panels = dict(np.load(Path(sys.argv[1]) / "panels.npz"))
panels["amount"] = panels.pop("vwap") * panels["volume"]
with (builder := Builder()):
    bars = AllData(**{name: Input(name) for name in panels})
    prices = [("OPEN", bars.open), ("HIGH", bars.high), ("LOW", bars.low), ("VWAP", bars.vwap)]
    definition = {"kbar": {}, "price": {"windows": [0], "feature": prices}, "rolling": {}}
    for expression, name in zip(*bars.build(definition), strict=True):
        Output(expression, name)
layout = KunCompilerConfig(input_layout="TS", output_layout="TS")
library = cfake.compileit(
    [("alpha158", Function(builder.ops), layout)], "alpha158", cfake.CppCompilerConfig()
)
executor = KunRunner.createMultiThreadExecutor(os.cpu_count())
started, used = perf_counter(), process_time()
features = KunRunner.runGraph(executor, library.getModule("alpha158"), panels, 0, len(panels["close"]))
assert len(features) == 158
print(json.dumps({"call seconds": perf_counter() - started, "call CPU-s": process_time() - used}))
