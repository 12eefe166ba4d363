"""A bundle's options, configs, weights and model card."""
