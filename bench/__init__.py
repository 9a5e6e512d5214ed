"""Compares fastgbdt with other libraries: `python -m bench --help`."""
