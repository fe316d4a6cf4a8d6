"""gensim on a corpus, through its fastest reader. Only building and training the model is timed."""

import json
import os
import sys
import tempfile
import time

import smart_open
from gensim.models import Word2Vec

corpus, model, out = sys.argv[1:]
with tempfile.NamedTemporaryFile("w", encoding="utf-8") as plain:
    # That reader needs a plain file, and gensim drops what a line has past 10,000 words.
    for words in map(str.split, smart_open.open(corpus, encoding="utf-8")):
        plain.writelines(
            " ".join(words[at : at + 1000]) + "\n" for at in range(0, len(words), 1000)
        )
    plain.flush()
    start = time.perf_counter()
    trained = Word2Vec(
        corpus_file=plain.name, sg=model == "skipgram", epochs=3, workers=os.cpu_count()
    )
    seconds = time.perf_counter() - start
trained.wv.save_word2vec_format(out)
print(json.dumps({"seconds": seconds}))
