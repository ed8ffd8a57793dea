template: sphn_released
