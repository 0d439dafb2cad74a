"""The rows on which K-means is timed: generated ones, and real tables of token embeddings."""

from functools import cache

import numpy as np
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

from gpuclust.bench.mixtures import normal_groups
from gpuclust.bench.workload import NoDataError

#: A model on Hugging Face, and its tensor of token embeddings.
DISTILGPT2 = "distilbert/distilgpt2", "transformer.wte.weight"
MINILM = "sentence-transformers/all-MiniLM-L6-v2", "embeddings.word_embeddings.weight"


def mixture(n: int, d: int, components: int) -> np.ndarray:
    return normal_groups(n, d, components, dtype=np.float32).rows


def patches(n: int) -> np.ndarray:
    photo = load_sample_image("china.jpg")
    every = extract_patches_2d(photo, (6, 6)).reshape(-1, 108)
    return (
        every[np.random.default_rng(0).choice(len(every), n, replace=n > len(every))].astype(np.float32) / 255
    )


def embeddings(n: int) -> np.ndarray:
    rng = np.random.default_rng(1)
    rows = mixture(n, 48, 100) @ rng.standard_normal((48, 768), np.float32)
    rows += 3 * rng.standard_normal((n, 768), np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def uniform(n: int, d: int) -> np.ndarray:
    return np.random.default_rng(0).random((n, d), np.float32)


def tokens(model: tuple[str, str], n: int) -> np.ndarray:
    """The first n rows of a model's table, or all if it has fewer."""
    return _token_table(*model)[:n]


@cache
def _token_table(repository: str, tensor: str) -> np.ndarray:
    try:
        from huggingface_hub import hf_hub_download
        from safetensors import safe_open

        with safe_open(hf_hub_download(repository, "model.safetensors"), "numpy") as weights:
            return weights.get_tensor(tensor)
    except Exception as error:  # The hub's client has errors of several families.
        cause = str(error).partition("\n")[0]
        raise NoDataError(f"The weights of {repository} could not be had: {cause}") from error
