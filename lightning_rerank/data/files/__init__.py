"""From JSON, CSV, Parquet and datasets to records and rows, whatever those stand for."""
