"""One trading day: its events, gates and limits, and the records that it yields. No files and no SQL."""
