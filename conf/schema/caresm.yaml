template: caresm
