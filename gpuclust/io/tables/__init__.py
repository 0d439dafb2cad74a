"""Tables: text, workbooks and Parquet. `table` holds what they share."""
