name: none
weight: 1
