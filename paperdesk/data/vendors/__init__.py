"""Clients for the services that prices, index members and macro series come from."""
