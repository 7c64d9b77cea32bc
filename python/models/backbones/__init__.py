"""Networks that turn points into tokens."""
