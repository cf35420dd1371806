"""Search spaces, Tune and Optuna, selection, the nested search and ensembles."""
