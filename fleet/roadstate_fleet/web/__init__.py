"""The page, the JSON API and the metrics. All stand behind one guard."""
