"""What nodesonde must name, as data, and the runner that holds it to that."""
