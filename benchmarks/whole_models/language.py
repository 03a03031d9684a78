"""Language models: pretrained ones from the Hugging Face Hub on real text, and DeBERTa with random weights."""

from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

from whole_models.parts import Example, popular_ids
from whole_models.texts import PASSAGES, QUESTION


class OnTokens(nn.Module):
    """A network of transformers', with its inputs in order and its first output alone."""

    def __init__(self, network: nn.Module, **options: Any) -> None:
        super().__init__()
        self.network, self.options = network, options

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None) -> Tensor:
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        return self.network(input_ids=input_ids, attention_mask=attention_mask, **types, **self.options)[0]


def _on_text(name: str, kind: Any, *texts: list[str], **options: Any) -> Example:
    tokenizer, network = transformers.AutoTokenizer.from_pretrained(name), kind.from_pretrained(name)
    encoded = tokenizer(*texts, padding=len(texts[0]) > 1, return_tensors="pt")
    names = ["input_ids", "attention_mask", *["token_type_ids"] * hasattr(network.config, "type_vocab_size")]
    axes = {0: "batch", 1: "tokens"} if len(texts[0]) > 1 else {1: "tokens"}
    return Example(OnTokens(network, **options), {each: encoded[each] for each in names}, dict.fromkeys(names, axes))


def reranker() -> Example:
    pairs = [QUESTION] * len(PASSAGES), PASSAGES
    return _on_text("cross-encoder/ms-marco-MiniLM-L6-v2", transformers.AutoModelForSequenceClassification, *pairs)


def classifier() -> Example:
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    return _on_text(name, transformers.AutoModelForSequenceClassification, PASSAGES[-1:])


def first_token() -> Example:
    return _on_text("google-bert/bert-base-uncased", transformers.AutoModel, PASSAGES[:1])._replace(token=0)


def next_token() -> Example:
    """The export returns every position's logits, as published ones do. PyTorch is asked for only the last."""
    example = _on_text("distilbert/distilgpt2", transformers.AutoModelForCausalLM, PASSAGES[:1], use_cache=False)
    in_pytorch = OnTokens(example.network.network, use_cache=False, logits_to_keep=1)
    return example._replace(token=-1, in_pytorch=in_pytorch)


def published_embedding(file: str, token: int | None = None) -> Example:
    example = _on_text("sentence-transformers/all-MiniLM-L6-v2", transformers.AutoModel, PASSAGES)
    return example._replace(file=hf_hub_download("Xenova/all-MiniLM-L6-v2", file), token=token)


def deberta() -> Example:
    """A classifier at the sizes of deberta-v3-xsmall."""
    sizes = {"hidden_size": 384, "num_hidden_layers": 12, "num_attention_heads": 6, "intermediate_size": 1536}
    positions = {"relative_attention": True, "position_buckets": 256, "pos_att_type": ["p2c", "c2p"]}
    positions |= {"share_att_key": True, "norm_rel_ebd": "layer_norm", "position_biased_input": False}
    config = transformers.DebertaV2Config(**sizes, **positions, pooler_hidden_size=384)
    ids = popular_ids(config.vocab_size, 2, 256)
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    network = OnTokens(transformers.DebertaV2ForSequenceClassification(config))
    return Example(network, inputs, {name: {0: "batch", 1: "tokens"} for name in inputs})
