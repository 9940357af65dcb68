"""From JSON, CSV, workbooks, Parquet and datasets to records and rows, whatever those stand for."""
