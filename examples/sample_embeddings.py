"""Makes the files of docs/tutorial-embeddings.md in the current folder: python examples/sample_embeddings.py

They are generated: 5,000 documents on six topics, as vectors and as TF-IDF. The last three repeat the first.
"""

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

N, TOPICS, WORDS = 5000, 6, 40


def make() -> tuple[np.ndarray, sparse.csr_array]:
    rng = np.random.default_rng(0)
    topics = rng.integers(TOPICS, size=N)
    vectors = rng.normal(size=(TOPICS, 128))[topics] + rng.normal(size=(N, 128))
    vectors[-3:] = vectors[:3] + rng.normal(0, 0.01, (3, 128))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    # Topic t favours the words from 1000 t on.
    words = 1000 * topics[:, None] + rng.zipf(1.2, (N, WORDS)) % 1000
    counts = sparse.csr_array((np.ones(words.size), (np.repeat(np.arange(N), WORDS), words.ravel())))
    return vectors.astype(np.float16), sparse.csr_array(TfidfTransformer().fit_transform(counts))


if __name__ == "__main__":
    embeddings, tfidf = make()
    np.save("embeddings.npy", embeddings)
    sparse.save_npz("tfidf.npz", tfidf)
