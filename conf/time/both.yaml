# @package _global_
# Times, and the order of events.
time: both
