"""Pipelined integer arithmetic, planned as data. The wired core's views and a camera's colours are made of it."""
