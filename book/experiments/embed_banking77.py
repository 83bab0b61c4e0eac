"""Embed Banking77's questions, and put the vectors where `load_banking77_embeddings` looks.

    pip install '.[network]'
    python -m mmlbook.book.experiments.embed_banking77

It downloads the model from huggingface.co, and takes a few minutes on one core.
"""

import numpy as np

from mmlbook.datasets import load_banking77
from mmlbook.datasets._files import cache_folder

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def embed(texts):
    """Return the mean of each text's token vectors, at unit length."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    parts = []
    for start in range(0, len(texts), 64):
        tokens = tokenizer(list(texts[start : start + 64]), padding=True, return_tensors="pt")
        with torch.no_grad():
            sums = (model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1)
        parts.append(torch.nn.functional.normalize(sums).numpy())
    return np.vstack(parts).astype(np.float16)


if __name__ == "__main__":
    data = load_banking77()
    vectors = {"X_train": embed(data.text_train), "X_test": embed(data.text_test)}
    cache_folder().mkdir(parents=True, exist_ok=True)
    path = cache_folder() / "banking77_minilm.npz"
    np.savez_compressed(path, y_train=data.y_train, y_test=data.y_test, **vectors)
