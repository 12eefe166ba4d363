"""Cross-validation, one fold, and what a fold leaves behind."""
