"""From a native image to native masks."""
