"""Training HBSN itself."""
