"""A module of routes for each screen."""
