"""The leak audit: what was not yet known must not change a forecast or a target."""
