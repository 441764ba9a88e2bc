"""What pages and pictures alike show of a state: the markers on its map, the thin walls, and the state in words."""
