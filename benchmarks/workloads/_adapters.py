"""LoRA (Hu and others, arXiv 2106.09685), with peft's names and initial values."""

from torch import nn


class Adapted(nn.Module):
    def __init__(self, layer, rank):
        super().__init__()
        self.base_layer = layer
        self.lora_A = nn.Linear(layer.in_features, rank, bias=False)
        self.lora_B = nn.Linear(rank, layer.out_features, bias=False)
        nn.init.zeros_(self.lora_B.weight)

    def forward(self, inputs):
        return self.base_layer(inputs) + 2 * self.lora_B(self.lora_A(inputs))
