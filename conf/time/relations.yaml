# @package _global_
# Events are ordered by time:before, without times.
time: relations
