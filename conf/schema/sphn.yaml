template: sphn
