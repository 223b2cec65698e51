"""Forecasts of the equity premium, and the index weight that each implies."""
