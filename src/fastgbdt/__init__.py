"""Fast, accurate gradient-boosted decision trees."""

__version__ = "0.1.0"
