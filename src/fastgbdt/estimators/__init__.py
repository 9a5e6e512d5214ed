"""The public estimators: input in, one training path, predictions out."""
