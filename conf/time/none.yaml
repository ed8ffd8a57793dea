# @package _global_
# The graph and the tables hold no time.
time: none
