"""New questions and their neighbours, before and after the adapter that Banking77 trains.

The questions were written and labelled by a language model for this book, so that they can be
printed. It needs ``mmlbook[network]``, and downloads the sentence model.
"""

import numpy as np

from mmlbook import EmbeddingAdapter
from mmlbook.book.experiments._fingerprint import Stored, main
from mmlbook.book.experiments.embed_banking77 import MODEL, embed
from mmlbook.datasets import load_banking77_embeddings

QUESTIONS = {
    "card not arrived": [
        "Ten days on, the post has brought no card",
        "Can I track the card that you sent me?",
        "Did my new card get lost on its way here?",
        "Still waiting for the envelope with my card",
    ],
    "card lost": [
        "I left my wallet on the train, card and all",
        "My card is lost, please block it",
        "Somebody took my bag with the card in it",
        "I cannot find my card anywhere at home",
    ],
    "card kept by a machine": [
        "The cash machine ate my card",
        "I never got my card back from the ATM",
        "My card is stuck in the slot of a cashpoint",
        "How do I retrieve a card that a machine kept?",
    ],
    "wrong cash": [
        "The cash machine gave me 20 instead of 50",
        "I asked for 100 and only got 60",
        "Fewer notes came out than my statement shows",
        "The ATM paid out too little",
    ],
    "charged twice": [
        "The shop billed my card two times",
        "One coffee shows as two payments",
        "Why is this charge on my statement twice?",
        "I see a duplicate of yesterday's purchase",
    ],
    "cash fee": [
        "Why did the ATM charge me extra?",
        "There is a fee on my statement for taking out cash",
        "I paid two pounds just to get my own money out",
        "Since when do withdrawals cost money?",
    ],
}


def run(method):
    """Return a row for each question and each of its three nearest others."""
    intents, texts = zip(*((intent, text) for intent, own in QUESTIONS.items() for text in own))
    U = embed(texts).astype(np.float32)
    if method == "adapter":
        data = load_banking77_embeddings()
        U = EmbeddingAdapter().fit(data.X_train, data.y_train).transform(U)
    cosines = U @ U.T - 3 * np.eye(len(U))
    return [
        {"question": texts[i], "neighbour": texts[j], "relevant": intents[i] == intents[j]}
        for i, row in enumerate(cosines)
        for j in np.argsort(-row)[:3]
    ]


def depends(method):
    return MODEL, QUESTIONS, EmbeddingAdapter() if method == "adapter" else None


TASKS = [{"method": "cosine"}, {"method": "adapter"}]
STORED = [Stored("banking77_example", run, TASKS, depends, n_jobs=1)]

if __name__ == "__main__":
    main(STORED)
