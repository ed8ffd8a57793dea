# @package _global_
# Each timed observation has its time.
time: timestamps
