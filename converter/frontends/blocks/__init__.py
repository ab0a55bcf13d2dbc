"""Pieces of graph that both frameworks need."""
