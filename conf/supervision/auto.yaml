name: auto  # supervised, if there is a map
weight: 1
