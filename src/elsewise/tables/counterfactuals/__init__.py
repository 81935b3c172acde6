"""What would change an outcome: the search space, its constraints, the fitness and the answers."""
