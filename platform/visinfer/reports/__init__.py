"""Figures, pages, and the folders that they go to."""
