"""Image files, their labels, splits and geometry, up to the network's input."""
