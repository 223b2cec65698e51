"""Joint forecasts of a few assets' returns and risk."""
