"""Where a concept lies in one image, the evidence for it, and its name."""
