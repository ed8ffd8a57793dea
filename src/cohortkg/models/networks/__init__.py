"""The parts of the graph networks. `cohortkg.models.rgcn` and `cohortkg.models.geometric` assemble them."""
