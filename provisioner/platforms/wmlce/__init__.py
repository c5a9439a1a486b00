"""IBM Watson Machine Learning Community Edition."""
