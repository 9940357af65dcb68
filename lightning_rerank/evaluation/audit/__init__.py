"""Measuring position bias, with the experiments of DebiasFirst (Qiao et al., 2026)."""
