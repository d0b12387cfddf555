"""Spreads work over a Ray cluster. Ray is imported only once an address has answered.

address     what an address looks like, and whether Ray answers there
connection  joins the cluster, and leaves it
evaluator   sends slices of a population
searcher    sends whole searches
tasks       what a task asks of Ray, and the wait for its answer
packing     what travels, with the user's code by value
identity    tells one evobt from another
node        what runs on a node
"""
