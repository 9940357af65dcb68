# Writes logs/metrics.csv in the output folder.
name: csv
