"""Pretrained, in full, and scored by accuracy: the stem and first block of timm's ResNet-18, on CIFAR-10 at 16×16."""

import _data
from torch import nn

STEPS = 240
MAXIMIZE = True
train_dataloader, val_dataloader, test_dataloader = _data.loaders(
    *_data.split(_data.cached("cifar16", lambda: _data.cifar(False, 16)), 5_000, 1_024, 3_900), 16
)


def _weights():
    import timm

    whole = timm.create_model("resnet18.a1_in1k", pretrained=True)
    block = whole.layer1[0]
    return [
        part.state_dict() for part in (whole.conv1, whole.bn1, block.conv1, block.bn1, block.conv2, block.bn2)
    ]


WEIGHTS = _data.cached("resnet18", _weights)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        layers = [nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)]
        for _ in range(2):
            layers += [nn.Conv2d(64, 64, 3, 1, 1, bias=False), nn.BatchNorm2d(64)]
        for layer, weights in zip(layers, WEIGHTS, strict=True):
            layer.load_state_dict(weights)
        self.stem = nn.Sequential(*layers[:2], nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        self.block = nn.Sequential(*layers[2:4], nn.ReLU(), *layers[4:])
        self.head = nn.Sequential(nn.ReLU(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(256, 10))

    def forward(self, images):
        features = self.stem(images)
        return self.head(features + self.block(features))


make_model, compute_loss, evaluate = Classifier, _data.classification_loss, _data.accuracy
