"""A model that spends its time in convolutions."""

import torch
import transformers

from whole_models.parts import Example, FirstOutput


def resnet() -> Example:
    """ResNet-18."""
    config = transformers.ResNetConfig(depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], layer_type="basic")
    return Example(FirstOutput(transformers.ResNetModel(config)), {"x": torch.rand(2, 3, 224, 224)})
