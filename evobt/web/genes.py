"""TRANSITIONAL"""

from evobt.web.figures import describe_gene as describe_gene
