"""From trees to Python text."""
