"""The `sweep` plugin: a spinning LiDAR's scan in the sensor's own terms."""
