"""Source priors, and the one forward model from an image to what an array would measure."""
