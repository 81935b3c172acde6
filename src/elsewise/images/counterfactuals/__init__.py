"""Why this image? The smallest regions whose hiding flips the CNN."""
