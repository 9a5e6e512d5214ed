"""The boosting loop, and the control around it."""
