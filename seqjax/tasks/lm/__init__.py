"""Language models: predicting the next token, and writing by it."""
