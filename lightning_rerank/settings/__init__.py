"""Typed settings. `conf/` holds the defaults and says what each key does."""
