"""Why a symbol was or was not traded on a day."""
