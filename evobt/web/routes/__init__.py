"""A module of routes for each screen, and for the larger tabs of the Result screen."""
