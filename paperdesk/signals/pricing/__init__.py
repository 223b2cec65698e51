"""Deep asset pricing: characteristics, macro factors, and the ten models that price them."""
