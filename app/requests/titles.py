"""What people call the options. OpenAPI gives these titles, and the page labels controls so."""

TITLES = {
    # How a file is read.
    "sheet": "Sheet",
    "encoding": "Encoding",
    "delimiter": "Delimiter",
    "header": "First line",
    "skip_rows": "Rows to skip",
    "decimal": "Decimal mark",
    "date_order": "Date order",
    "timezone": "Time zone",
    "spelling": "Letter case",
    "latest_year": "Two-digit years end in",
    "missing_values": "Also missing",
    # What the columns are for.
    "target": "Column to predict",
    "targets": "Columns to predict",
    "task": "Kind of answer",
    "types": "Read as",
    "ignore": "Columns to leave out",
    "drop_missing_target": "Drop the rows that have no target",
    "weight": "Weight",
    "offset": "Offset",
    "event": "Column of events",
    "event_value": "Value that marks the event",
    "duration_unit": "Unit of the durations",
    # Validation.
    "holdout": "Look for such columns",
    "time": "Column of time",
    "group": "Column of entities",
    "gap": "Gap before the held-out rows",
    # Forecasts.
    "series": "Columns that name a series",
    "horizon": "Steps ahead",
    "season": "Steps in a season",
    "known_ahead": "Known ahead",
    "gaps": "An absent date means",
    "holidays": "Holidays of the country",
    # Learning.
    "effort": "Effort",
    "time_limit": "Time limit in seconds",
    "loss": "Loss",
    "quantiles": "Quantiles",
    "positive_class": "Positive class",
    "class_weight": "Classes weigh",
    "interactions": "Columns interact",
    "derived": "Derived inputs",
    "split_search": "Search for splits",
    "search": "Search for the best settings again",
    # The stored model.
    "name": "Name",
    "tags": "Tags",
}
