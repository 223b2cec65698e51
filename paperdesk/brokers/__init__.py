"""The port that brokers implement, and one adapter for each."""
