"""Prices, corporate actions, membership, sectors, macro series and the calendar."""
