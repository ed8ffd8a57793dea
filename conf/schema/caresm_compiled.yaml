template: caresm_compiled
