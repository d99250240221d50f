"""Turns an evaluation's records into tables, plots and one page."""
