"""scikit-learn from IMDB's files to a test score: TF-IDF of 20,000 n-grams, logistic regression."""

import json
import sys

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

train, test = (pd.read_json(file, lines=True) for file in sys.argv[1:])
train = train.sample(frac=0.8, random_state=0)
features = TfidfVectorizer(ngram_range=(1, 2), max_features=20_000, sublinear_tf=True)
model = make_pipeline(features, LogisticRegression(C=4, solver="liblinear"))
model.fit(train.text, train.label)
print(json.dumps({"accuracy": model.score(test.text, test.label)}))
