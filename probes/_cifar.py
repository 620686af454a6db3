"""CIFAR-10 (Krizhevsky, Nair and Hinton) for the two CIFAR probes, held in memory as bytes."""

import argparse
import hashlib
import os
import sys
from functools import cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from platformdirs import user_cache_path
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

CACHE = user_cache_path("optadvisor") / "cifar10"
SIDE, PADDING = 32, 4
REMEDY = (
    "Pass --data DIR, where DIR holds torchvision's cifar-10-batches-py, "
    "or train/ and test/ folders with a folder of images for each class."
)

Arrays = tuple[NDArray[np.uint8], NDArray[np.int64]]


def data_folder() -> Path | None:
    parser = argparse.ArgumentParser(prog=Path(sys.argv[0]).stem)
    parser.add_argument("--data", type=Path, help="where CIFAR-10 is; it is downloaded if left out")
    folder: Path | None = parser.parse_args().data
    return folder.expanduser() if folder else None


def _from_torchvision(root: Path, train: bool, download: bool) -> Arrays:
    from torchvision.datasets import CIFAR10  # slow to import, and image folders do without it

    try:
        dataset = CIFAR10(root, train=train, download=download)
    except (OSError, RuntimeError) as error:
        cause = f"could not be downloaded ({error})" if download else f"was not found in {root}"
        raise FileNotFoundError(f"CIFAR-10 {cause}. {REMEDY}") from error
    return dataset.data, np.array(dataset.targets)


def _from_images(folder: Path, classes: list[str]) -> Arrays:
    """Decoding 60,000 files takes longer than many probes, so the result is kept until a file changes."""
    files = [
        (entry, label)
        for label, name in enumerate(classes)
        if (folder / name).is_dir()
        for entry in sorted(os.scandir(folder / name), key=lambda entry: entry.name)
        if entry.name.lower().endswith((".jpg", ".jpeg", ".png", ".bmp")) and not entry.name.startswith(".")
    ]
    if not files or len(classes) > 10:
        raise FileNotFoundError(f"{folder} must hold images in at most 10 class folders. {REMEDY}")
    listing = [(entry.name, label, entry.stat().st_size, entry.stat().st_mtime_ns) for entry, label in files]
    decoded = CACHE / f"{hashlib.sha256(repr((folder.resolve(), listing)).encode()).hexdigest()[:16]}.npy"
    if not decoded.exists():
        images = np.array([Image.open(entry.path).convert("RGB").resize((SIDE, SIDE)) for entry, _ in files])
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(draft := decoded.with_suffix(f".{os.getpid()}.npy"), images)
        draft.replace(decoded)
    return np.load(decoded), np.array([label for _, label in files])


@cache
def dataset(folder: Path | None, train: bool) -> TensorDataset:
    if folder is None:
        images, labels = _from_torchvision(CACHE, train, download=True)
    elif (folder / "train").is_dir():
        classes = sorted(path.name for path in (folder / "train").glob("[!.]*/"))
        images, labels = _from_images(folder / ("train" if train else "test"), classes)
    else:
        root = folder.parent if folder.name == "cifar-10-batches-py" else folder
        images, labels = _from_torchvision(root, train, download=False)
    return TensorDataset(torch.from_numpy(images), torch.from_numpy(labels))


def loader(folder: Path | None, train: bool, batch_size: int) -> "DataLoader[tuple[Tensor, ...]]":
    return DataLoader(dataset(folder, train), batch_size, shuffle=train)


def flipped_and_cropped(images: Tensor) -> Tensor:
    """Each image of an (N, H, W, C) batch gets its own crop and flip, in one indexing."""
    count, device = len(images), images.device
    padded = nn.functional.pad(images, (0, 0, *[PADDING] * 4))
    offsets = torch.randint(2 * PADDING + 1, (2, count, 1), device=device)
    rows, columns = offsets + torch.arange(SIDE, device=device)
    columns = torch.where(torch.rand(count, 1, device=device) < 0.5, columns.flip(1), columns)
    return padded[torch.arange(count, device=device)[:, None, None], rows[:, :, None], columns[:, None]]


def normalised(images: Tensor) -> Tensor:
    """(N, C, H, W), at mean 0.5 and deviation 0.5."""
    return images.permute(0, 3, 1, 2) / 127.5 - 1
