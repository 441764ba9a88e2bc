"""Readers of maps: drawn, Moving AI and ROS."""
