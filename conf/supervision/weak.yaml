name: weak  # Eq. 4
weight: 1
