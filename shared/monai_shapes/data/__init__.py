"""Reading images, finding cases, duplicates, folds, the cache and phantoms."""
