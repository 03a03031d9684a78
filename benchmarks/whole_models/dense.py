"""Models that spend their time in matrix products."""

import torch
import transformers

from whole_models.parts import Example, FirstOutput, popular_ids


def resnet() -> Example:
    """ResNet-18."""
    config = transformers.ResNetConfig(depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], layer_type="basic")
    return Example(FirstOutput(transformers.ResNetModel(config)), {"x": torch.rand(2, 3, 224, 224)})


def bert() -> Example:
    """At the sizes of MiniLM-L6."""
    config = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    network = transformers.BertModel(config, add_pooling_layer=False)
    return Example(FirstOutput(network), {"x": popular_ids(config.vocab_size, 2, 128)})
