"""The trained model and its posteriors: calibration, admission, the verdict and estimates."""
