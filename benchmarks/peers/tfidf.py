"""scikit-learn on IMDB: TF-IDF of 20,000 n-grams, and logistic regression."""

from pathlib import Path

import joblib
import pandas as pd
from commands import obey
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline


def train(folder: Path, *files: str) -> dict:
    reviews, test = (pd.read_json(file, lines=True) for file in files)
    reviews = reviews.sample(frac=0.8, random_state=0)
    features = TfidfVectorizer(ngram_range=(1, 2), max_features=20_000, sublinear_tf=True)
    model = make_pipeline(features, LogisticRegression(C=4, solver="liblinear"))
    joblib.dump(model.fit(reviews.text, reviews.label), folder / "model")
    return {"accuracy": model.score(test.text, test.label)}


def predict(folder: Path, file: str) -> None:
    chances = joblib.load(folder / "model").predict_proba(pd.read_json(file, lines=True).text)
    pd.DataFrame(chances.round(6)).to_csv(folder / "predicted")


obey(train, predict)
