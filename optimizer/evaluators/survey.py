# TRANSITIONAL
from optimizer.evaluators.device_check import check_devices as check_devices
