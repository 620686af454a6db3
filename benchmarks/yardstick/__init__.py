"""Nine small real workloads, a full sweep of each, and the share of the gap to it that a search closes."""

from pathlib import Path

BENCHMARKS = Path(__file__).parents[1]
# The search and its priors are shaped on these.
DEVELOPMENT = (
    "housing_raw",
    "housing_few",
    "chorale_embeddings",
    "digits_autoencoder",
    "cifar_conv",
    "char_transformer",
)
# These are run only for the reported figure.
SET_ASIDE = ("cifar_few", "cifar_vae", "chorale_lstm")
WORKLOADS = DEVELOPMENT + SET_ASIDE


def model_file(workload):
    return BENCHMARKS / "workloads" / f"{workload}.py"
