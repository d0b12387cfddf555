"""TRANSITIONAL"""

from evobt.config.envfile import check_value as check_value
from evobt.config.envfile import save_values as save_values
