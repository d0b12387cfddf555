"""TRANSITIONAL"""

from evobt.api.hints import command_line as command_line
from evobt.api.hints import program as program
