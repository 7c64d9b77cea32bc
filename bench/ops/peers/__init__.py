"""Other libraries, each with the settings worth trying. Every call builds its own index."""
