"""The main job on three real ones: `recommend --budget 3x --export`, then the export against AdamW at 1e-3.

python -m benchmarks.three_jobs [JOB...]

Both are trained at full length in a plain loop on fresh seeds. Exits with 1 if the export loses on any job.
"""

import os
import runpy
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from benchmarks import plain
from benchmarks.speed import recommend
from benchmarks.yardstick import model_file
from optadvisor.targets.source import built_in_probes

JOBS = {
    "housing_raw": (model_file("housing_raw"),),
    "char_transformer": (model_file("char_transformer"),),
    "cifar10-small": (
        built_in_probes()["cifar10-small"],
        "--data",
        f"{os.environ['OPTADVISOR_DATA']}/cifar10",
    ),
}


def beats_the_default(name, export):
    result, seconds, _ = recommend(*JOBS[name], "--budget", "3x", "--export", export, "--force")
    retrainer = plain.Retrainer(plain.load(*JOBS[name]), seeds=(7001, 7011))
    ours = fmean(retrainer.losses(runpy.run_path(str(export))["configure_optimizers"]))
    default = fmean(retrainer.losses(plain.default_adamw))
    print(
        f"{name}, {seconds:.0f} s. {result['headline']} Held-out loss {ours:.4g} against {default:.4g}.",
        flush=True,
    )
    return ours < default


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["OPTADVISOR_HOME"]:
        export = Path(os.environ["OPTADVISOR_HOME"], "optimizer.py")
        wins = [beats_the_default(name, export) for name in sys.argv[1:] or JOBS]
    sys.exit(not all(wins))
