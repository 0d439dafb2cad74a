"""Files: tables, rasters and arrays as rows in blocks; their labels; and saved models."""
