"""An ordinary training script: a small network reads scikit-learn's handwritten digits. Needs no download."""

import argparse

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=20)
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--output", default="digits.pt")
args = parser.parse_args()

torch.manual_seed(0)
pixels, labels = load_digits(return_X_y=True)
digits = TensorDataset(torch.tensor(pixels / 16, dtype=torch.float32), torch.tensor(labels))
train_set, val_set = random_split(digits, [0.7, 0.3])
train_loader = DataLoader(train_set, args.batch_size, shuffle=True)
val_pixels, val_labels = val_set[:]

model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=args.lr, momentum=0.9)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)

for epoch in range(1, args.epochs + 1):
    model.train()
    for x, y in train_loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
    scheduler.step()

    model.eval()
    with torch.no_grad():
        logits = model(val_pixels)
    val_loss = nn.functional.cross_entropy(logits, val_labels)
    val_accuracy = (logits.argmax(1) == val_labels).float().mean()
    print(f"epoch {epoch}: val loss {val_loss:.3f}, val accuracy {val_accuracy:.3f}")
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, args.output)
