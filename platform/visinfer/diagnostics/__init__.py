"""How good a model is: scores on left-out frames, reference regressors and attribution."""
