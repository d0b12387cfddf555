"""The functions of arrays behind those indicators that the graph's operations cannot express."""
