"""What a model has learned: attributions, importances and readable trees."""
