"""The algorithms, one to a file, in folders by family."""
