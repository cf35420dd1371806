"""Networks. The built-in ones are written once against `ops_of`: Keras trains them, and NumPy serves them."""
