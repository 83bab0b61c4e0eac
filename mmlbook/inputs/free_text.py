"""Free text as a few numbers: TF-IDF of hashed words, reduced by a singular value decomposition."""

import re
from collections.abc import Collection
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from ..kernels.dense import spaced_rows
from ..kernels.types import Array
from .categories import FEWEST_ROWS
from .parts import cached, part
from .series import factorize

#: A token is a Chinese or Japanese character, a word, or a mark of punctuation. Saved files depend
#: on these arguments.
_HASHER = HashingVectorizer(
    token_pattern=r"[\u3040-\u9fff]|\w+|\S",
    n_features=2**18,
    binary=True,
    norm=None,
    alternate_sign=False,
)
#: The most words and components, which hold a column to 300 kB in a file.
_MOST_WORDS, _MOST_COMPONENTS = 3000, 50
#: The texts that are needed for each component, and the most that are decomposed.
_TEXTS_PER_COMPONENT, _MOST_TEXTS = 10, 20_000
#: At most so many texts, evenly spaced, decide whether a column holds phrases.
_MOST_JUDGED = 1000
#: A component with a smaller share of the first one's singular value is lost in float16.
_NEGLIGIBLE = 1e-2
#: The fewest words of a phrase in lower case, and of one in any case: more than in an address.
_SHORT_PHRASE, _LONG_PHRASE = 3, 8
_WORD = re.compile(r"[\u3040-\u9fff]|(?<!\S)[^\d\s]+(?!\S)")
#: An address starts with the number of a house, or ends with a postcode after a comma.
_ADDRESS = re.compile(r"\d.*|([^,]*,){2,}[^,]*\d\w{0,2}")


def _is_phrase(text: str) -> bool:
    """Tell a phrase from a name, a code or an address, which are short or capitalised."""
    words = _WORD.findall(text)
    n_words = len(words)
    if n_words < _SHORT_PHRASE or _ADDRESS.fullmatch(text):
        return False
    return n_words >= _LONG_PHRASE or 2 * sum(map(str.islower, words)) > n_words


def _occurrences(texts: list[str]) -> Any:
    """Mark the hashes in each text. No token spans a space, so each word is hashed only once."""
    distinct, places = factorize(chain.from_iterable(map(str.split, texts)))
    starts = np.cumsum([0, *(len(text.split()) for text in texts)])
    hashed = _HASHER.transform([*distinct, ""])  # The hasher refuses an empty list.
    shape = len(texts), hashed.shape[0]
    return (csr_matrix((np.ones_like(places), places, starts), shape) @ hashed).sign()


@part("text")
class TextEmbedding:
    """Latent semantic analysis of one column. It holds hashes of common words, and no word."""

    #: The hashes that occur in at least `FEWEST_ROWS` distinct texts.
    hashes: Array
    #: The inverse document frequency of each.
    weights: Array
    #: Of shape (n_hashes, n_components).
    axes: Array

    @classmethod
    def fit(cls, texts: Collection[str]) -> Self | None:
        """Fit distinct `texts`. Return None unless most are phrases, with some words in common."""
        texts = spaced_rows(sorted(texts), _MOST_TEXTS)
        n_texts = len(texts)
        judged = spaced_rows(texts, _MOST_JUDGED)
        if np.mean([_is_phrase(text) for text in judged]) < 0.5:
            return None
        occurrences = _occurrences(texts)
        counts = np.bincount(occurrences.indices)
        commonest = np.argsort(-counts, kind="stable")[:_MOST_WORDS]
        hashes = commonest[counts[commonest] >= FEWEST_ROWS]
        if not len(hashes):
            return None
        weights = 1 + np.log(n_texts / counts[hashes])
        embedding = cls(hashes.astype(np.int32), weights.astype(np.float32), np.empty(0))
        n_components = min(_MOST_COMPONENTS, n_texts // _TEXTS_PER_COMPONENT)
        tfidf = embedding._tfidf(occurrences).astype(np.float32)  # The axes keep only float16.
        _, sizes, axes = randomized_svd(tfidf, n_components, random_state=0)
        embedding.axes = axes[sizes > _NEGLIGIBLE * sizes[0]].T.astype(np.float16)
        return embedding

    def _tfidf(self, occurrences: Any) -> Any:
        return normalize(occurrences[:, self.hashes].multiply(self.weights))

    def transform(self, texts: Array) -> Array:
        """Return the components of each text. Those of a gap are zero."""
        axes = cached(self, "axes", lambda: self.axes.astype(float, order="C"))
        occurrences = _occurrences([text or "" for text in texts])
        return self._tfidf(occurrences) @ axes
