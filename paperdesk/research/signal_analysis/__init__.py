"""How well scores rank later returns, without an account."""
