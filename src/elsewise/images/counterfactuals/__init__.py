"""Why this image? The few whole regions that carry the network's decision."""
