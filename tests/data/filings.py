"""Made-up company facts."""

COVER = "EntityCommonStockSharesOutstanding"


def company(cik=1, **tags):
    """Each tag's facts are (period, value, filed, and perhaps more keys). A flow's period is "start end"."""
    facts = {}
    for tag, rows in tags.items():
        listed = []
        for period, value, filed, *more in rows:
            *start, end = period.split()
            fact = {
                "end": end,
                "val": value,
                "accn": "1",
                "fy": None,
                "fp": None,
                "form": "10-Q",
                "filed": filed,
            }
            listed.append(fact | dict(zip(["start"], start, strict=False)) | dict(*more))
        unit = "shares" if "Shares" in tag else "USD/shares" if "PerShare" in tag else "USD"
        facts.setdefault("dei" if tag == COVER else "us-gaap", {})[tag] = {"units": {unit: listed}}
    return {"cik": cik, "entityName": "Made Up", "facts": facts}
