"""Run models on pictures. Only a model that is not in the cache makes this import the converter."""
