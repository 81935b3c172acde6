"""Named measurements and a model's outputs become rules, with held-out evidence."""
