template: bipartite
