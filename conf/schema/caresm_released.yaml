template: caresm_released
