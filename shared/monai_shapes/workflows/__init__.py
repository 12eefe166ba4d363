"""Training, cross-validation, prediction, tracking and export."""
