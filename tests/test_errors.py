"""Refusals carry what they speak of, and the command line words that alone."""

import pickle

import pytest

from gpuclust import ROCK, KMeans, Signatures, cdist
from gpuclust.cli.refusals import in_terms_of_options
from gpuclust.errors import InputError, Parameter, RowCount

FLAT_CLASS = [[0, 0], [1, 1], [2, 2], [5, 0], [6, 2], [7, 1]], [0, 0, 0, 1, 1, 1]


def test_an_error_keeps_its_parts_through_a_pickle():
    with pytest.raises(InputError) as caught:
        KMeans(5).fit([[0], [1]])
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.args == ("n_clusters=5 is more than the rows to cluster (n_samples=2).",)
    assert error.parts[::2] == (Parameter("n_clusters", 5), RowCount(2))


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (lambda: KMeans(5).fit([[0], [1]]), r"^-k 5 is more than the rows to cluster \(2\)"),
        (lambda: ROCK(theta=0).fit([[0], [1]]), "^--theta must be"),
        (lambda: cdist([[1, 1], [0, 0]], metric="cosine"), r"^Row 1 of the data \(counted from 0\)"),
        (
            lambda: Signatures.from_labels(*FLAT_CLASS).classify([[0, 0]]),
            "class 1 .* Raise --regularization,",
        ),
        (lambda: ROCK(kind="n_clusters").fit([[0], [1]]), r"^kind must be .* not 'n_clusters'\.$"),
    ],
)
def test_the_command_lines_words(job, words):
    with pytest.raises(ValueError, match=words), in_terms_of_options(["theta"], first_label=1):
        job()
