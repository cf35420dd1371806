"""Array operations for NumPy and Keras, complex pairs and keyed random numbers."""
