"""Accounts that trade at Alpaca: sending orders, collecting fills, and reconciling."""
