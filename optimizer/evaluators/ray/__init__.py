"""Spreads work over a Ray cluster. Ray is imported only once an address has answered.

evaluator      sends slices of a population, or whole searches
connection     joins the cluster, and leaves it
tasks          what a task asks of Ray, and the wait for its answer
worker         what runs on a node
serialization  what travels, with the user's code by value, and the check of a node's evobt
"""
