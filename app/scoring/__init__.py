"""Scoring with stored models: the cache of loaded models, and the answers that they give."""
