"""Small workloads, a sweep of each, and the share of the gap to the sweep's best that a search closes."""

from pathlib import Path

BENCHMARKS = Path(__file__).parents[1]
_BY_DATA_SET = {
    "ratings": ("ratings_factors",),
    "digits": ("digits_autoencoder", "digits_pairs"),
    "shakespeare": ("char_transformer", "shakespeare_lora", "shakespeare_words"),
    "cifar10": ("cifar_conv", "cifar_few", "cifar_vae", "cifar_resnet"),
    "housing": ("housing_raw", "housing_few"),
    "chorales": ("chorale_embeddings", "chorale_lstm"),
    "lorenz": ("lorenz_long",),
    "mnist": ("mnist_noisy", "mnist_denoiser"),
    "clinc150": ("clinc_lora", "clinc_vectors"),
    "graph": ("graph_links",),
    "sorting": ("sorting_gru",),
    "photo": ("photo_long",),
}
# Nothing is fitted or tuned on these. They are run only for the reported figures.
_DATA_SET_ASIDE = ("mnist", "clinc150", "graph", "sorting", "photo")

# The tasks of workloads/drawn.py. The first word of each is its data set.
_TASKS = (
    "digits_classes", "housing_prices", "cifar10_classes", "cifar10_convolutions", "cifar10_rebuilt",
    "shakespeare_characters", "shakespeare_sections", "chorales_notes", "ratings_stars", "teacher_outputs",
)  # fmt: skip
DRAWS = 10  # of each task

DATA_SET = {workload: name for name, workloads in _BY_DATA_SET.items() for workload in workloads}
WORKLOADS = tuple(DATA_SET)
DRAWN = tuple(f"drawn/{task}-{number}" for number in range(DRAWS) for task in _TASKS)
DATA_SET |= {workload: workload.removeprefix("drawn/").partition("_")[0] for workload in DRAWN}
SET_ASIDE = tuple(workload for workload in WORKLOADS if DATA_SET[workload] in _DATA_SET_ASIDE)
DEVELOPMENT = tuple(workload for workload in WORKLOADS if workload not in SET_ASIDE)


def model_file(workload):
    return BENCHMARKS / "workloads" / f"{workload}.py"
